"""Running counts, by node, of the pods that some rule is about."""

from collections import OrderedDict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from typing import cast

from shoal.api.core import Labels, Object
from shoal.api.counts import adjust
from shoal.api.selectors import anchors
from shoal.api.workloads import Namespace
from shoal.engine.cache.index import unfile
from shoal.engine.cache.outward_terms import OutwardTerms, widened
from shoal.engine.cache.tracker import Tracker
from shoal.engine.model.declarations import (
    AffinityTerm,
    Declaration,
    declarations_of,
    outward_terms,
)
from shoal.engine.model.events import ClusterEvents, new_event_kind
from shoal.engine.model.pod import PodState, Position, Stage
from shoal.engine.model.pod_class import PodClass
from shoal.engine.model.pod_sets import PodSet
from shoal.engine.model.queries import Query, QueryIndex


class PodCount:
    """Counts by node, not by domain, so that relabelling a node cannot make it stale."""

    __slots__ = ("classes", "counts_terminating", "held", "placed", "queries")

    def __init__(self, *, counts_terminating: bool = True) -> None:
        self.counts_terminating = counts_terminating
        self.queries: tuple[Query, ...] = ()
        """Empty for a count of the pods that declare something."""
        self.classes: dict[PodClass, None] = {}
        self.placed: dict[int, int] = {}
        self.held: dict[int, int] = {}
        """Nominated and reserved pods. They keep other pods out, but attract none."""

    def count(self, pod: PodState, sign: int) -> None:
        if pod.terminating and not self.counts_terminating:
            return
        counts = self.held if pod.holding else self.placed
        adjust(counts, pod.node, sign)

    def enrol(self, cls: PodClass) -> None:
        self.classes[cls] = None
        cls.pod_counts.append(self)
        for pod in cls.pods:
            if pod.stage is not Stage.WAITING:
                self.count(pod, 1)

    def withdraw(self, cls: PodClass) -> None:
        """The caller takes this count from the class's own list."""
        del self.classes[cls]
        for pod in cls.pods:
            if pod.stage is not Stage.WAITING:
                self.count(pod, -1)


class _Siblings(PodCount):
    """For topology spread. A victim is only held: its delete may land before the next bind."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(counts_terminating=False)

    def count(self, pod: PodState, sign: int) -> None:
        if not pod.terminating:
            adjust(self.held if pod.holding or pod.leaving else self.placed, pod.node, sign)


class _Declarers(PodCount):
    """The pods that declare an affinity term. It is in force while one of them is on a node."""

    __slots__ = ("_all", "passed_over")

    def __init__(self, all_counts: "PodCounts", *, passed_over: bool = False) -> None:
        super().__init__()
        self._all, self.passed_over = all_counts, passed_over
        """Whether some program may lack the term because it was not in force."""

    def count(self, pod: PodState, sign: int) -> None:
        if self.passed_over and not (self.placed or self.held):
            self._all.revision += 1
        adjust(self.held if pod.holding else self.placed, pod.node, sign)


_CountKey = tuple[tuple[Query, ...], Hashable]


class PodCounts(Tracker):
    """All PodCounts. A declaration's lasts while a class declares it; a query's is cached."""

    kinds = (Namespace,)
    wakes = new_event_kind()

    def __init__(self) -> None:
        self.revision = 0
        """Rises when a count is dropped, or an affinity term gains or loses a class, or comes into
        force after a program has left it out."""
        self._namespaces: dict[str, Labels] = {}
        self._declaring: dict[Declaration, PodCount] = {}
        self._terms: QueryIndex[AffinityTerm] = QueryIndex()
        self._outward: dict[str, OutwardTerms] = {}
        self._widened: dict[str | None, dict[str, PodCount]] = {}
        """The pods whose terms are left out, by the namespace reached and the topology key."""
        self._cached: OrderedDict[_CountKey, PodCount] = OrderedDict()
        self._count_keys: QueryIndex[_CountKey] = QueryIndex()
        self._by_label: dict[tuple[str, str], dict[PodClass, None]] = {}
        self._by_namespace: dict[str, dict[PodClass, None]] = {}

    def declaring(self, declaration: Declaration) -> PodCount | None:
        return self._declaring.get(declaration)

    def terms_selecting(self, cls: PodClass) -> Iterator[tuple[AffinityTerm, PodCount]]:
        """The affinity terms that select the class, declared by pods on nodes or by the class."""
        for term in self._terms.candidates(cls):
            declarers = self._declaring[term]
            in_force = declarers.placed or declarers.held or cls in declarers.classes
            if not in_force:
                cast(_Declarers, declarers).passed_over = True
            elif term.about.selects(cls, self._namespaces):
                yield term, declarers

    def widened_against(self, cls: PodClass) -> list[dict[str, PodCount]]:
        """By topology key, the pods whose anti-affinity is not indexed and may select the class."""
        return [self._widened[each] for each in (cls.namespace, None) if each in self._widened]

    def not_in_force(self, cls: PodClass) -> list[PodCount]:
        """The declarers of the class's affinity terms that no pod on a node has yet."""
        return [c for c in cls.pod_counts if type(c) is _Declarers and not (c.placed or c.held)]

    def selected_by_any(self, cls: PodClass, declarers: Container[PodCount]) -> bool:
        """Whether a term of these declarers selects the class, which is not one of them."""
        return any(
            (others := self._declaring[term]) in declarers
            and cls not in others.classes
            and term.about.selects(cls, self._namespaces)
            for term in self._terms.candidates(cls)
        )

    def of(self, *queries: Query, terminating: bool = True) -> PodCount:
        """The count of the pods that all the queries select."""
        return self._kept((queries, terminating), lambda: PodCount(counts_terminating=terminating))

    def siblings(self, query: Query) -> PodCount:
        """The count of the pods that a spread constraint selects."""
        return self._kept(((query,), _Siblings), _Siblings)

    def _kept(self, count_key: _CountKey, new: Callable[[], PodCount]) -> PodCount:
        if count_key in self._cached:
            self._cached.move_to_end(count_key)
        else:
            self._cached[count_key] = pod_count = new()
            pod_count.queries = queries = count_key[0]
            self._count_keys.add(count_key, queries[0])
            for cls in self.selected_by(*queries):
                pod_count.enrol(cls)
        return self._cached[count_key]

    def would_count(self, pod_count: PodCount, cls: PodClass) -> bool:
        """Whether a count of queries selects the class, which need not be in the cache."""
        return bool(pod_count.queries) and self._all_select(pod_count.queries, cls)

    def selected_by(self, *queries: Query) -> list[PodClass]:
        first = queries[0]
        namespaces = first.namespaces if first.namespace_labels is None else self._by_namespace
        choices = [[self._by_label.get(a, {}) for a in group] for group in anchors(first.labels)]
        choices.append([self._by_namespace.get(name, {}) for name in namespaces])
        fewest = min(choices, key=lambda groups: sum(map(len, groups)))
        return [cls for group in fewest for cls in group if self._all_select(queries, cls)]

    def trim(self, most: int) -> None:
        """Drops the least recently used counts of queries. No program may be in use."""
        while len(self._cached) > most:
            self._drop(next(iter(self._cached)))

    def add_class(self, cls: PodClass) -> None:
        self._by_namespace.setdefault(cls.namespace, {})[cls] = None
        for label in cls.labels.items():
            self._by_label.setdefault(label, {})[cls] = None
        declarations = dict.fromkeys(declarations_of(cls))
        if declarations and (outward := outward_terms(cls, declarations)):
            of_namespace = self._outward.setdefault(cls.namespace, OutwardTerms())
            if not of_namespace.admit(cls, outward):
                self._widen(cls, outward)
                for term in outward:
                    del declarations[term]
        self._declare(cls, declarations)
        for count_key in self._count_keys.candidates(cls):
            if self._all_select(count_key[0], cls):
                self._cached[count_key].enrol(cls)

    def count(self, pod: PodState, sign: int) -> None:
        for pod_count in pod.cls.pod_counts:
            pod_count.count(pod, sign)

    def pod_arrived(self, pod: PodState, events: ClusterEvents) -> None:
        if pod.cls.pod_counts:
            events.note_counts(*pod.cls.pod_counts)

    def pod_left(self, pod: PodState, position: Position, events: ClusterEvents) -> None:
        self.pod_arrived(pod, events)

    def remove_class(self, cls: PodClass, events: ClusterEvents) -> None:
        unfile(self._by_namespace, cls.namespace, cls)
        for label in cls.labels.items():
            unfile(self._by_label, label, cls)
        for pod_count in cls.pod_counts:
            del pod_count.classes[cls]
        declarations = set(declarations_of(cls))
        if outward := declarations and outward_terms(cls, declarations):
            if self._outward[cls.namespace].left_out.pop(cls, None):
                declarations.difference_update(outward)
                self._drop_unused_widened(outward)
            else:
                self._outward[cls.namespace].release(outward)
        for declaration in declarations:
            self.revision += isinstance(declaration, AffinityTerm)
            if not self._declaring[declaration].classes:
                del self._declaring[declaration]
                if isinstance(declaration, AffinityTerm):
                    self._terms.discard(declaration, declaration.about)
        if outward:
            self._index_left_out(cls.namespace, events)

    def observe(self, obj: Namespace, events: ClusterEvents) -> None:
        if self._namespaces.get(obj.key) != obj.metadata.labels:
            self.remove(Namespace, obj.key, events)
            self._namespaces[obj.key] = obj.metadata.labels

    def remove(self, kind: type[Object], key: str, events: ClusterEvents) -> None:
        self._namespaces.pop(key, None)
        if key in self._by_namespace:
            events.note(self.wakes)
            self.revision += 1
            for count_key in list(self._cached):
                if any(query.namespace_labels for query in count_key[0]):
                    self._drop(count_key)

    def _declare(self, cls: PodClass, declarations: Iterable[Declaration]) -> None:
        for declaration in declarations:
            if isinstance(declaration, AffinityTerm):
                self.revision += 1
                if declaration not in self._declaring:
                    self._declaring[declaration] = _Declarers(self)
                    self._terms.add(declaration, declaration.about)
            elif declaration not in self._declaring:
                # A pod set may start afresh elsewhere while its old pods terminate.
                lingering = not isinstance(declaration, PodSet)
                self._declaring[declaration] = PodCount(counts_terminating=lingering)
            self._declaring[declaration].enrol(cls)

    def _widen(self, cls: PodClass, terms: list[AffinityTerm]) -> None:
        self.revision += 1
        for namespace, key in widened(terms):
            by_key = self._widened.setdefault(namespace, {})
            by_key.setdefault(key, _Declarers(self, passed_over=True)).enrol(cls)

    def _drop_unused_widened(self, terms: list[AffinityTerm]) -> None:
        self.revision += 1
        for namespace, key in widened(terms):
            if not self._widened[namespace][key].classes:
                unfile(self._widened, namespace, key)

    def _index_left_out(self, namespace: str, events: ClusterEvents) -> None:
        for cls, terms in self._outward[namespace].admit_left_out():
            counts = {self._widened[reached][key] for reached, key in widened(terms)}
            cls.pod_counts[:] = [each for each in cls.pod_counts if each not in counts]
            for each in counts:
                each.withdraw(cls)
            self._drop_unused_widened(terms)
            self._declare(cls, terms)
            events.note(self.wakes)
        if not self._outward[namespace]:
            del self._outward[namespace]

    def _all_select(self, queries: tuple[Query, ...], cls: PodClass) -> bool:
        return all(query.selects(cls, self._namespaces) for query in queries)

    def _drop(self, count_key: _CountKey) -> None:
        self._count_keys.discard(count_key, count_key[0][0])
        pod_count = self._cached.pop(count_key)
        self.revision += 1
        for cls in pod_count.classes:
            cls.pod_counts.remove(pod_count)
