"""What synthesis knows of English words beyond the parse."""

import collections
import functools
from pathlib import Path


def words(text: str) -> frozenset[str]:
    return frozenset(word.replace("_", " ") for word in text.split())


def _read_nouns() -> tuple[dict[str, list[str]], dict[str, set[str]], dict[str, set[str]]]:
    kinds: dict[str, list[str]] = collections.defaultdict(list)
    synonyms = collections.defaultdict(set)
    suggested = collections.defaultdict(set)
    for line in Path(__file__).with_name("nouns.txt").read_text("utf-8").splitlines():
        if line.startswith("#") or not line:
            continue
        word, sign, rest = line.partition(" > " if " > " in line else ": ")
        if sign == " > ":
            suggested[word].update(rest.split(", "))
            continue
        kinds.setdefault(word, [])
        for group in (entry.split("=") for entry in rest.split(", ")):
            for member in group:
                kinds[member].append(word)
                synonyms[member].update(group)
    return dict(kinds), dict(synonyms), dict(suggested)


NOUNS, _SYNONYMS, _SUGGESTED = _read_nouns()  # each noun's kinds come first

COLORS = words(
    "black white gray red green blue yellow orange pink purple brown tan beige silver gold cyan "
    "teal turquoise maroon violet magenta burgundy"
)
# One speaker's colour or material is another's, so these never make each other false.
CLOSE_VALUES = [
    *map(words, ("gray silver", "brown tan beige", "gold yellow", "red maroon burgundy")),
    *map(words, ("purple violet", "blue teal turquoise", "ceramic clay porcelain")),
    *map(words, ("metal copper brass bronze", "wood bamboo wicker", "stone marble concrete")),
    *map(words, ("cotton linen denim", "leather suede")),
]
# The values of a trait exclude each other.
TRAITS = {
    "color": COLORS,
    "size": words("large small"),
    "material": words(
        "wood metal rubber plastic glass brick stone leather concrete ceramic cardboard marble "
        "clay porcelain copper brass bronze bamboo wicker cotton silk wool linen denim velvet suede"
    ),
    "finish": words("shiny matte"),
    "age": words("young old"),
    "height": words("tall short"),
    "fill": words("empty crowded"),
    "opening": words("open closed"),
    "tidiness": words("clean dirty"),
    "moisture": words("wet dry"),
}
RELATIVE_TRAITS = words("size height")  # one speaker's small dog is another's large one
TRAIT_OF = {value: trait for trait, values in TRAITS.items() for value in values}
SPELLINGS = {
    **dict.fromkeys(("big", "huge", "giant"), "large"),
    **dict.fromkeys(("little", "tiny"), "small"),
    **dict.fromkeys(("older", "elderly"), "old"),
    **dict.fromkeys(("metallic", "steel", "iron"), "metal"),
    **{"grey": "gray", "golden": "gold", "wooden": "wood", "cement": "concrete"},
    **{"busy": "crowded", "messy": "dirty", "woolen": "wool"},
}
NUMBERS = {
    word: number
    for number, word in enumerate(
        "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "  # noqa: SIM905
        "fifteen sixteen seventeen eighteen nineteen twenty".split()
    )
}
SPORTS = words(
    "tennis baseball soccer football basketball frisbee golf hockey rugby polo cricket volleyball"
)
MASS_NOUNS = words(
    "food water grass snow sand dirt mud hay broccoli cauliflower lettuce spinach asparagus celery "
    "corn rice pasta spaghetti bread toast cheese meat beef pork ham bacon pepperoni butter sauce "
    "ketchup mustard gravy cereal sushi soup candy chocolate frosting icing ice_cream produce wine "
    "beer coffee tea juice orange_juice milk soda champagne luggage baggage furniture equipment "
    "gear clothing attire silverware paper toilet_paper graffiti artwork smoke hair fur wildlife "
    "livestock traffic fruit air pavement jewelry ice fog"
)
PLURAL_NOUNS = words(
    "scissors pants jeans shorts trousers glasses sunglasses eyeglasses goggles clothes woods "
    "cattle police leggings"
)
# In "a picture of dogs" and "a pair of dogs", the thing is the dogs.
PICTURES = words(
    "picture photo photograph image view shot closeup close-up up scene snapshot portrait pic "
    "illustration drawing sketch rendering silhouette footage video film detail"
)
AMOUNTS = words(
    "group bunch couple pair herd flock crowd lot number variety assortment collection set pile "
    "stack row line piece slice half kind type sort array selection series team family pack bit "
    "cluster trio display arrangement body patch bundle portion serving fleet dozen plenty"
)
# Nouns that name no thing in the picture.
ABSTRACT_NOUNS = (PICTURES | AMOUNTS) - words("crowd team family") | words(
    "front top side back middle center edge end corner bottom left right rear inside outside "
    "background foreground distance area way part section place surface space spot thing stuff "
    "something item other one size color shape style time day night morning evening afternoon "
    "sunset dusk dawn winter summer weather game match trick action attention fun use order "
    "process midair mid-air motion position direction setting environment wild nature focus "
    "somebody landmark scenery fixture interior exterior base reflection event activity blend "
    "mix print pattern design finish fit look feel quality fabric material touch edition vector "
    "hour week month year season weekend holiday"
)
# Too broad to be an answer.
VAGUE_NOUNS = words(
    "meal dinner lunch breakfast snack dish topping ingredient condiment produce veggie pet "
    "wildlife livestock treat sweet engine person object food clothes"
)
# These have several senses, or are often in view without being named.
UNNOTICED = words(
    "water sand city town light signal station camera board case range post track adult male "
    "female vessel batter wave brush home_plate glass platform island bar rail"
)
GROUPS = words("audience crowd team family couple police")
FLAT = words("plate platter tray")  # things are on these containers, and in the others
POSTURES = {"sit": "sit", "stand": "stand", "lie": "lie", "lay": "lie", "walk": "walk"}
STATIVE_VERBS = words(
    "have contain include feature show depict consist seem appear want like need know belong say "
    "read own resemble see"
)
PLACE_PREPOSITIONS = words(
    "in on at inside within near by beside behind under underneath beneath below above over atop "
    "between among outside around along alongside across through down up against into onto past "
    "towards toward upon amongst next_to close_to in_front_of on_top_of inside_of outside_of "
    "in_the_middle_of on_the_side_of left_of right_of to_the_left_of to_the_right_of "
    "on_the_left_side_of on_the_right_side_of"
)
TIMES = words(
    "day night morning evening afternoon sunset sunrise dusk dawn daytime nighttime winter summer "
    "spring autumn noon today yesterday tomorrow week month year hour minute time weekend monday "
    "tuesday wednesday thursday friday saturday sunday january february march april may june july "
    "august september october november december"
)


@functools.cache
def _above(noun: str) -> frozenset[str]:
    return frozenset([noun]).union(*map(_above, NOUNS.get(noun, ())))


def is_a(noun: str, kind: str) -> bool:
    return noun in NOUNS and kind in _above(noun)


@functools.lru_cache(1 << 15)
def realm(noun: str) -> str:
    """The broadest kind, such as person or food. Empty for a noun that is not listed."""
    if noun not in NOUNS:
        return ""
    return realm(NOUNS[noun][0]) if NOUNS[noun] else noun


def namesakes(noun: str) -> frozenset[str]:
    """The nouns that may name the same thing: its synonyms, and the kinds above and below it."""
    return _namesakes(noun) if noun in NOUNS else frozenset([noun])


@functools.cache
def _namesakes(noun: str) -> frozenset[str]:
    if is_a(noun, "somebody"):  # a skier may be a man, a girl or a tourist
        return _namesakes("person")
    same = _SYNONYMS.get(noun, {noun}) | ({"somebody"} if realm(noun) == "person" else set())
    below = {other for other in NOUNS if not same.isdisjoint(_above(other))}
    kinds = _above(noun).union(*(_SYNONYMS.get(kind, ()) for kind in _above(noun)))
    return kinds | below


def suggested_by(word: str) -> frozenset[str]:
    """The nouns that may well be in a picture whose captions have this word."""
    return _suggested_by(word) if word in NOUNS or word in _SUGGESTED else frozenset([word])


@functools.cache
def _suggested_by(word: str) -> frozenset[str]:
    names = _above(word) | _SYNONYMS.get(word, set())
    likely = [other for name in names for other in _SUGGESTED.get(name, ())]
    return namesakes(word).union(*map(namesakes, likely))
