from data_prep.scenes.programs import Step


def program_of(question):
    """The release says `function`; files from the public generator say `type`."""
    return [
        Step(step.get("function") or step["type"], step["inputs"], step["value_inputs"])
        for step in question["program"]
    ]
