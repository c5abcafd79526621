"""What would become of a pod's unbound claims on each node."""

from collections.abc import Iterator, Sequence

import numpy as np

from shoal.api.storage import PersistentVolumeClaim
from shoal.engine.arrays import Bools, Ints
from shoal.engine.nodes import Nodes
from shoal.engine.pods import NOWHERE, ClaimChoice
from shoal.engine.storage.catalog import Catalog
from shoal.engine.storage.reach import Reach
from shoal.engine.storage.shelf import NO_VOLUME, Shelf


class Matching:
    """As in kube-scheduler: the smallest claim picks first, and what finds no volume gets one made.

    The claims' classes must exist.
    """

    def __init__(
        self, claims: Sequence[PersistentVolumeClaim], catalog: Catalog, nodes: Nodes
    ) -> None:
        self.bindable: Bools = nodes.alive.copy()
        self.roomy: Bools = nodes.alive.copy()
        self._catalog, self._nodes, self._reach = catalog, nodes, Reach.over(nodes)
        self._settled: list[ClaimChoice] = []
        self._picks: list[tuple[str, Shelf, Ints]] = []
        self._shelves = {claim.class_name: catalog.shelf(claim.class_name) for claim in claims}
        for claim in sorted(claims, key=lambda claim: claim.size):
            self._match(claim)

    def choices(self, node: int) -> Iterator[ClaimChoice]:
        yield from self._settled
        for claim, shelf, rows in self._picks:
            row = rows[node]
            yield ClaimChoice(claim, None if row == NO_VOLUME else shelf.volumes[row].key)

    def _match(self, claim: PersistentVolumeClaim) -> None:
        catalog, nodes = self._catalog, self._nodes
        if claim.selected_node is not None:
            self._pin(claim, nodes.slots.get(claim.selected_node, NOWHERE))
        elif volume := catalog.set_aside_for(claim):
            self._give(claim, volume.key)
        elif promise := catalog.promise(claim.key):
            name, node = promise
            if name is None:
                self._pin(claim, node)
            else:
                self._give(claim, name)
        elif shelf := self._shelves[claim.class_name]:
            rows = shelf.best(claim, [rows for _, other, rows in self._picks if other is shelf])
            self._picks.append((claim.key, shelf, rows))
            self._provision(claim, rows == NO_VOLUME)
        else:
            self._settled.append(ClaimChoice(claim.key, None))
            self._provision(claim, nodes.alive)

    def _give(self, claim: PersistentVolumeClaim, name: str) -> None:
        volume = self._catalog.volumes.get(name)
        self.bindable &= self._reach.mask(volume.places if volume else ())
        self._settled.append(ClaimChoice(claim.key, name))

    def _pin(self, claim: PersistentVolumeClaim, node: int) -> None:
        self.bindable &= np.arange(self._nodes.size) == node
        self._settled.append(ClaimChoice(claim.key, None))
        self._provision(claim, self._nodes.alive)

    def _provision(self, claim: PersistentVolumeClaim, where: Bools) -> None:
        storage = self._catalog.classes[claim.class_name]
        self.bindable &= ~where | self._reach.mask(storage.places)
        self.roomy &= ~where | self._catalog.has_capacity(storage, claim.size)
