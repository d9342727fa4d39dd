"""`python -m universal_vqa`, the same as `uvqa`."""

from universal_vqa.cli import main

if __name__ == "__main__":
    main()
