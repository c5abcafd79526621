"""Running counts, by node, of the pods that some rule is about."""

from collections import OrderedDict
from collections.abc import Iterator

from shoal.api.core import Labels, Object
from shoal.api.counts import adjust
from shoal.api.selectors import anchors
from shoal.api.workloads import Namespace
from shoal.engine.book import Book
from shoal.engine.changes import Change, Changes
from shoal.engine.index import unfile
from shoal.engine.marks import Mark, Stance, marks_of
from shoal.engine.pods import PodClass, PodState, Stage
from shoal.engine.queries import Query, QueryIndex


class Census:
    """Counts by node, not by domain, so that relabelling a node cannot make it stale."""

    __slots__ = ("classes", "counts_terminating", "held", "placed")

    def __init__(self, *, counts_terminating: bool = True) -> None:
        self.counts_terminating = counts_terminating
        self.classes: dict[PodClass, None] = {}
        self.placed: dict[int, int] = {}
        self.held: dict[int, int] = {}
        """Pods that only have room kept for them. They keep others out, but attract nobody."""

    def count(self, pod: PodState, sign: int) -> None:
        if pod.terminating and not self.counts_terminating:
            return
        counts = self.held if pod.holding else self.placed
        adjust(counts, pod.node, sign)

    def enrol(self, cls: PodClass) -> None:
        self.classes[cls] = None
        cls.censuses.append(self)
        for pod in cls.pods:
            if pod.stage is not Stage.WAITING:
                self.count(pod, 1)


_Question = tuple[tuple[Query, ...], bool]


class Censuses(Book):
    """A mark's census lasts as long as its bearers. A query's is made on demand, and cached."""

    kinds = (Namespace,)

    def __init__(self) -> None:
        self._namespaces: dict[str, Labels] = {}
        self._marked: dict[Mark, Census] = {}
        self._stances: QueryIndex[Stance] = QueryIndex()
        self._asked: OrderedDict[_Question, Census] = OrderedDict()
        self._questions: QueryIndex[_Question] = QueryIndex()
        self._by_label: dict[tuple[str, str], dict[PodClass, None]] = {}
        self._by_namespace: dict[str, dict[PodClass, None]] = {}

    def marked(self, mark: Mark) -> Census | None:
        return self._marked.get(mark)

    def stances_towards(self, cls: PodClass) -> Iterator[tuple[Stance, Census]]:
        """The affinity terms that select the class, of pods that are placed or are its own."""
        for stance in self._stances.candidates(cls):
            bearers = self._marked[stance]
            in_force = bearers.placed or bearers.held or cls in bearers.classes
            if in_force and stance.about.selects(cls, self._namespaces):
                yield stance, bearers

    def of(self, *queries: Query, terminating: bool = True) -> Census:
        """The census of the pods that all the queries select."""
        question = queries, terminating
        if question in self._asked:
            self._asked.move_to_end(question)
        else:
            self._asked[question] = census = Census(counts_terminating=terminating)
            self._questions.add(question, queries[0])
            for cls in self.selected_by(*queries):
                census.enrol(cls)
        return self._asked[question]

    def selected_by(self, *queries: Query) -> list[PodClass]:
        first = queries[0]
        namespaces = first.namespaces if first.namespace_labels is None else self._by_namespace
        choices = [[self._by_label.get(a, {}) for a in group] for group in anchors(first.labels)]
        choices.append([self._by_namespace.get(name, {}) for name in namespaces])
        fewest = min(choices, key=lambda groups: sum(map(len, groups)))
        return [cls for group in fewest for cls in group if self._all_select(queries, cls)]

    def trim(self, most: int) -> None:
        """Drops the censuses that were asked for longest ago. No program may be in use."""
        while len(self._asked) > most:
            self._dissolve(next(iter(self._asked)))

    def add_class(self, cls: PodClass) -> None:
        self._by_namespace.setdefault(cls.namespace, {})[cls] = None
        for label in cls.labels.items():
            self._by_label.setdefault(label, {})[cls] = None
        for mark in dict.fromkeys(marks_of(cls)):
            if mark not in self._marked:
                self._marked[mark] = Census()
                if isinstance(mark, Stance):
                    self._stances.add(mark, mark.about)
            self._marked[mark].enrol(cls)
        for question in self._questions.candidates(cls):
            if self._all_select(question[0], cls):
                self._asked[question].enrol(cls)

    def remove_class(self, cls: PodClass) -> None:
        unfile(self._by_namespace, cls.namespace, cls)
        for label in cls.labels.items():
            unfile(self._by_label, label, cls)
        for census in cls.censuses:
            del census.classes[cls]
        for mark in set(marks_of(cls)):
            if not self._marked[mark].classes:
                del self._marked[mark]
                if isinstance(mark, Stance):
                    self._stances.discard(mark, mark.about)

    def observe(self, obj: Namespace, changes: Changes) -> None:
        if self._namespaces.get(obj.key) != obj.metadata.labels:
            self.remove(Namespace, obj.key, changes)
            self._namespaces[obj.key] = obj.metadata.labels

    def remove(self, kind: type[Object], key: str, changes: Changes) -> None:
        self._namespaces.pop(key, None)
        if key in self._by_namespace:
            changes.note(Change.NAMESPACE_LABELS)
            for question in list(self._asked):
                if any(query.namespace_labels for query in question[0]):
                    self._dissolve(question)

    def _all_select(self, queries: tuple[Query, ...], cls: PodClass) -> bool:
        return all(query.selects(cls, self._namespaces) for query in queries)

    def _dissolve(self, question: _Question) -> None:
        self._questions.discard(question, question[0][0])
        census = self._asked.pop(question)
        for cls in census.classes:
            cls.censuses.remove(census)
