"""Assigns pods to nodes, one run at a time, with nobody evicted."""

from collections.abc import Callable, Sequence

from shoal.engine.actions.admit.quotas import QuotaAdmission
from shoal.engine.actions.allocate.runs import next_run
from shoal.engine.cache.cache import Cache
from shoal.engine.framework.mixed_run import MixedRun
from shoal.engine.framework.profile import Profile
from shoal.engine.framework.program import Program
from shoal.engine.framework.shards import Shards, Threads
from shoal.engine.model.allocation import Allocations
from shoal.engine.model.arrays import Bools
from shoal.engine.model.pod import Assignments, PodState, Stage
from shoal.engine.model.pod_class import PodClass

# Before more pods than this are prepared for a run, the first is checked for room.
_WORTH_A_CHECK = 32


class Placer:
    """Adds pods to the cache, as ASSUMED. The caller commits them, or rolls them back."""

    def __init__(
        self, cache: Cache, profile: Profile, admission: QuotaAdmission, threads: Threads
    ) -> None:
        self._cache, self._profile = cache, profile
        self._admission, self._threads = admission, threads
        self._checks_quota = False
        """Whether the run under way ends at the first pod that is not admitted on its node."""

    def fill(
        self,
        pods: Sequence[PodState],
        *,
        within: Bools | None = None,
        pooled: bool = False,
        doubtful: bool = False,
        tight: bool = False,
        in_quota: bool = True,
        bounded: bool = False,
    ) -> int:
        """Assigns the pods in order, up to the first that fits nowhere, and says how many fit.

        With `pooled`, runs are dealt to shards. With `doubtful` it starts small: where pods keep
        failing, preparing them all for each attempt would cost their number squared. With `tight`
        it packs, whatever the profile scores. With `bounded` it also stops, after some pods, once
        the batch's work is spent.
        """
        admission, work = self._admission, self._cache.work
        done, admitted, most = 0, 0, 1 if doubtful else len(pods)
        while done < len(pods) and not (bounded and done and work.spent):
            head, allowed, steered = pods[done], within, False
            compile_class = self._profile.compiler(self._cache)
            program = compile_class(head.cls).copy()
            if done == admitted:
                ahead = admission.on_any_node(pods[done : done + most])
                if steered := not ahead and admission.steers(head):
                    ahead = [head]
                    if in_quota:
                        ahead, barred = admission.steered_run(pods[done : done + most])
                        if barred is not None:
                            allowed = ~barred if within is None else within & ~barred
                        if ahead and head.cls.has_claims:
                            narrowed = admission.nodes_for_claims(head, program, allowed)
                            ahead, allowed = ahead if narrowed is allowed else [head], narrowed
                elif not ahead:
                    # A gang's member leaves room in the quota for those that follow.
                    count, ahead = 1 if head.lone else len(pods) - done, [head]
                    allowed = admission.nodes_for(head, count, program, within)
                admitted += admission.admitted(ahead) if in_quota and not steered else len(ahead)
                if done == admitted:
                    break
            if tight:
                program.pack_tightly()
            costly = doubtful or (bounded and admitted > _WORTH_A_CHECK)
            if costly and not done and not program.feasible(head).any():
                break  # That is cheaper to find out with no scores or other classes prepared.
            run, mixed = next_run(
                pods[done:admitted], program, compile_class, self._cache, not tight
            )
            shards = self._profile.shards(self._cache.nodes) if pooled and allowed is None else None
            self._checks_quota = steered and in_quota
            if mixed:
                placed = self._place_mixed(run, mixed, allowed, shards)
            else:
                placed = self._place_alike(run, program, allowed, shards)
            done, most = done + placed, min(2 * most, len(pods))
            if steered and placed:  # A flavor may have filled up, and others still have room.
                admitted, most = done, 2 * placed
            elif placed < len(run):
                break
        return done

    def fill_at(self, assignments: Assignments) -> bool:
        """Assigns each pod to the node given for it, or none of them."""
        with self._cache.savepoint() as savepoint:
            for pod, node in assignments.items():
                program = self._profile.compiler(self._cache)(pod.cls)
                if not (self._admission.admits_on(pod, node) and program.admits(pod, node)):
                    return False
                self.assign(pod, node, program)
            savepoint.keep()
        return True

    def would_fill_at(self, assignments: Assignments) -> bool:
        with self._cache.savepoint():
            return self.fill_at(assignments)

    def assign(
        self, pod: PodState, node: int, program: Program, picked: tuple[int, ...] = ()
    ) -> None:
        """Has each allocator choose on the node, and adds the pod there. It checks no rule."""
        allocations: Allocations = ()
        for plugin in program.allocators:
            if chosen := plugin.choose(pod, node, self._cache, picked):
                allocations += (chosen,)
        self._cache.add(pod, node, Stage.ASSUMED, allocations)

    def _place_mixed(
        self, run: Sequence[PodState], mixed: MixedRun, within: Bools | None, shards: Shards | None
    ) -> int:
        slots = mixed.place(run, within, shards, self._threads.pods_placed)
        return self._assign_all(run, slots, mixed.programs.__getitem__, mixed.picked)

    def _place_alike(
        self, run: Sequence[PodState], program: Program, within: Bools | None, shards: Shards | None
    ) -> int:
        placed, threads = 0, self._threads
        if shards and program.shardable:
            slots = program.place_in_shards(run, shards, threads, threads.pods_placed)
            placed = self._assign_all(run, slots, lambda _: program, program.picked)
        if overflow := run[placed:]:
            slots = program.place(overflow, within, threads.pods_placed)
            placed += self._assign_all(overflow, slots, lambda _: program, program.picked)
        return placed

    def _assign_all(
        self,
        pods: Sequence[PodState],
        slots: list[int],
        program_of: Callable[[PodClass], Program],
        picked: dict[PodState, tuple[int, ...]],
    ) -> int:
        placed = 0
        for pod, slot in zip(pods, slots, strict=False):
            if self._checks_quota and not self._admission.admits_on(pod, slot):
                break
            self.assign(pod, slot, program_of(pod.cls), picked.get(pod, ()))
            placed += 1
        self._threads.pods_placed += placed
        return placed
