"""`cvo report`"""


def report() -> None:
    raise NotImplementedError
