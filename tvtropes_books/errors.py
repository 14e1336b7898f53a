"""The exception for errors that the user can fix."""


class UserError(Exception):
    """Invalid input or an invalid setting.

    The message names the file or option and the cause, so the command line prints it without a traceback.

    Examples:
        >>> import tvtropes_books
        >>> try:
        ...     entries = list(tvtropes_books.load("missing.jsonl"))
        ... except tvtropes_books.UserError as error:
        ...     print(error)
        missing.jsonl: cannot be read (No such file or directory)
    """
