"""The marker for regions that `profile` times."""


class counter:
    """`with hotloop.counter("name"):` inside a kernel gives that code a row in its profile.

    It changes nothing else: the kernel compiles to the same code without it.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass
