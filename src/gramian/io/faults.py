"""What can be wrong with a row. Parsers note a fault and go on; their callers decide."""

import numpy as np

(
    NONE,
    LABEL,
    NO_LABEL,
    NOT_BINARY,
    WEIGHT,
    VALUE,
    NAME,
    NO_BAR,
    HEADER,
    PAIR,
    CLASS,
) = range(11)

#: Learners keep values in float32.
LARGEST_VALUE = float(np.finfo(np.float32).max)

MESSAGES = {
    LABEL: "the label {!r} is not a finite number, or is too large",
    NO_LABEL: "the label is missing",
    NOT_BINARY: "the label {!r} is not 0, 1 or -1 (for amounts, use the family 'gaussian')",
    CLASS: "the label {!r} is not 0, 1, -1, yes, no, true or false",
    WEIGHT: "the weight {!r} is not a finite number from 0 up",
    VALUE: "the value in {!r} is not a finite number, or is too large",
    NAME: "{!r} is not a name, name:number or name:text",
    NO_BAR: "there is no '|' between the label and the features",
    HEADER: "{!r} is unexpected: only a label, a weight, an offset and a tag come before '|'",
    PAIR: "{!r} is not index:value, with an index from 0 to 2,147,483,646",
}
