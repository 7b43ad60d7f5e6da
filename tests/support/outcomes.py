"""What a call does, for comparing two functions."""

import warnings


def outcome(function, *arguments, **options):
    """The value and the warnings, or None and the error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            value = function(*arguments, **options)
        except Exception as error:
            return None, repr(error)
    return value, {(warning.category, str(warning.message)) for warning in caught}
