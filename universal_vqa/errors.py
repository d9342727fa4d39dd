"""The one exception that users are meant to see."""


class UserError(Exception):
    """Bad input or usage. The message names the cause and the next step; no traceback is shown."""
