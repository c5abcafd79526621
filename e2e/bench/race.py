"""Races Shoal against a bare binding client and kube-scheduler: `python -m e2e.bench.race`."""

import sys
from statistics import median

import uvloop

from e2e.bench.laps import BARE, PEER, SHOAL, run_lap
from e2e.bench.report import Options, options_given, ratio, table
from e2e.bench.shapes import SHAPES
from e2e.bench.track import track
from tests.objects import profile

# These two are judged against each other, so their laps alternate: the machine's speed drifts.
_PAIR = ("unplugged", "plugins")
_RIVALS = dict.fromkeys(_PAIR, ()) | dict.fromkeys(("account", "crowded"), (BARE,))
_HEADER = (
    *("Shape", "Shoal, pods/s", "Bare client", "kube-scheduler", "Shoal / bare"),
    *("CPU, ms a pod", "kube-scheduler's CPU / Shoal's", "First bind, s"),
)


class Race:
    """Its shape is made on the track when it is."""

    def __init__(self, name, course, options: Options):
        self.name, self._course = name, course
        self._shape = shape = SHAPES[name](options.nodes, options.pods)
        self.laps = {who: [] for who in (SHOAL, *_RIVALS.get(name, (BARE, PEER)))}
        course.fill([profile(**shape.profile), *shape.nodes], shape.others, shape.pods)
        self._start = course.mark()

    def run_round(self):
        for who, laps in self.laps.items():
            self._course.wind_back(self._start)
            laps.append(lap := uvloop.run(run_lap(self._course, who, self._shape)))
            figures = f"{lap.rate:.0f} pods/s, {lap.cpu:.2f} ms, {lap.first_bind:.1f} s"
            print(f"{self.name}, {who}: {figures}", file=sys.stderr, flush=True)

    def figure(self, who, field):
        return median(getattr(lap, field) for lap in self.laps[who])

    def row(self):
        laps = self.laps
        return [
            f"`{self.name}`",
            *(f"{self.figure(w, 'rate'):,.0f}" if w in laps else "" for w in (SHOAL, BARE, PEER)),
            f"{ratio(laps[SHOAL], laps[BARE], 'rate'):.2f}" if BARE in laps else "",
            f"{self.figure(SHOAL, 'cpu'):.2f}",
            f"{ratio(laps[PEER], laps[SHOAL], 'cpu'):.0f}" if PEER in laps else "",
            f"{self.figure(SHOAL, 'first_bind'):.1f}",
        ]


def run_races(names, options: Options):
    heats = [[name] for name in names if name not in _PAIR]
    heats.append([name for name in _PAIR if name in names])
    return {race.name: race for heat in heats if heat for race in _run_heat(heat, options)}


def _run_heat(names, options: Options):
    with track() as course:
        empty, races = course.mark() if len(names) > 1 else None, []
        for name in names:
            if races:
                course.wind_back(empty)
            races.append(Race(name, course, options))
        for race in races * options.rounds:
            race.run_round()
    return races


def report(races):
    text = table(_HEADER, [race.row() for race in races.values()])
    if races.keys() >= set(_PAIR):
        without, with_them = (races[name].laps[SHOAL] for name in _PAIR)
        share = ratio(with_them, without, "rate")
        text += f"\n`plugins` binds at {share:.2f} of the rate of `unplugged`.\n"
    return text


if __name__ == "__main__":
    given = options_given(__doc__, SHAPES)
    print(report(run_races(given.only or SHAPES, given)))
