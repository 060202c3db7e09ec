"""A scripted transport, for tests with no socket. The client around it is the real one.

mock = Mock().on("https://api.test/", Reply(503), Reply(json={"id": 7}))
assert reqflow.Client(transport=mock).send("https://api.test/a").json() == {"id": 7}
assert len(mock.sent) == 2
"""

from ._native import Mock, Reply, Sent

__all__ = ["Mock", "Reply", "Sent"]
