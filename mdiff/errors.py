"""The one kind of failure that is the user's to fix."""


class MdiffError(Exception):
    """Trouble with an input or an option. Its text is one line that names the file and the cause."""
