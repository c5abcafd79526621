"""How fast to write: a window that follows 429s, a limit on connections, and an optional cap."""

import math

_ONE_OVERLOAD_SECONDS = 0.25
POOL_REVIEW_SECONDS = 0.25
# The pool is sized for this rate, which is about the most that one leader can bind.
_WRITES_A_SECOND = 4000
# A burst's first answers are all slow, and a short burst would not repay more handshakes.
_SHORT_BURST_SECONDS = 2.0
# A backlog this long repays any handshakes, since etcd commits concurrent writes together.
_LONG_BACKLOG_SECONDS = 10.0


class Window:
    """How many requests may be in flight. It halves on overload, and grows by one each round."""

    def __init__(self, largest: int) -> None:
        self.size = largest
        self._largest = largest
        self._successes = 0
        self._shrunk_at = -math.inf

    def throttled(self, now: float) -> None:
        # Requests that were sent together are refused together: that is one signal, not many.
        if now - self._shrunk_at >= _ONE_OVERLOAD_SECONDS:
            self.size = max(self.size // 2, 1)
            self._shrunk_at, self._successes = now, 0

    def succeeded(self) -> None:
        if self.size < self._largest:
            self._successes += 1
            if self._successes >= self.size:
                self.size, self._successes = self.size + 1, 0


class PoolLimit:
    """How many connections may be open. A TLS handshake can cost as much CPU as 25 binds.

    Past `least`, the limit rises only while writes wait for a connection. It doubles if most of
    them hang. A server that is merely busy gains little from more, so its quickest answer decides.
    """

    def __init__(self, least: int) -> None:
        self._least = self._size = least
        self._review_at = self._waiting_since = -math.inf
        self._answers = 0
        self._quickest = math.inf

    def answered(self, seconds: float) -> None:
        self._answers += 1
        if seconds < self._quickest:
            self._quickest = seconds

    def room(self, connections: int, now: float) -> int:
        """How many more may be opened. Ask at least once a review while writes wait."""
        if now >= self._review_at:
            waited = now - self._waiting_since
            if now >= self._review_at + POOL_REVIEW_SECONDS:  # Nothing has waited for a while.
                self._size, self._quickest = max(connections, self._least), math.inf
                self._waiting_since = now
            elif self._answers < connections or waited >= _LONG_BACKLOG_SECONDS:
                self._size = 2 * connections
            elif self._answers and waited >= _SHORT_BURST_SECONDS:
                self._size = max(self._size, math.ceil(self._quickest * _WRITES_A_SECOND))
            self._review_at, self._answers = now + POOL_REVIEW_SECONDS, 0
        return max(self._size, self._least) - connections


class TokenBucket:
    def __init__(self, qps: float, burst: int | None) -> None:
        self._qps = qps
        self._burst = burst or math.ceil(qps)
        self._tokens = float(self._burst)
        self._filled_at = -math.inf

    def take(self, now: float) -> float:
        """Takes a token and returns 0, or returns the seconds until there is one."""
        self._tokens = min(self._tokens + (now - self._filled_at) * self._qps, self._burst)
        self._filled_at = now
        if self._tokens < 1:
            return (1 - self._tokens) / self._qps
        self._tokens -= 1
        return 0.0


def backoff(failures: int, *, first: float = 0.1, longest: float = 5.0) -> float:
    """Seconds to wait after that many failures in a row."""
    return min(first * 2.0 ** min(failures - 1, 20), longest)
