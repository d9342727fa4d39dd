"""`python -m universal_vqa.main --config=configs/ramen_clevr.py`, the same as `uvqa train`."""

import sys

from universal_vqa.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    main()
