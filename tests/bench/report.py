"""Runs contenders in turn, and prints medians with their spread as Markdown."""

import dataclasses
import statistics
from xml.sax.saxutils import escape


@dataclasses.dataclass
class Runs:
    figures: list

    def median(self, name="rate"):
        return statistics.median(run[name] for run in self.figures)

    def __str__(self):
        rates = [run["rate"] for run in self.figures]
        return f"{number(self.median())}/s ±{(max(rates) - min(rates)) / 2 / self.median():.0%}"


@dataclasses.dataclass
class Method:
    seconds: float
    rounds: int

    def race(self, contenders, warm_ups=1):
        """Interleaved, so that the machine's drift falls on all alike."""
        for measure in list(contenders.values()) * warm_ups:
            measure(1)
        runs = {name: Runs([]) for name in contenders}
        for _ in range(self.rounds):
            for name, measure in contenders.items():
                runs[name].figures.append(measure(self.seconds))
        return runs


def number(value):
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def ratio(runs, ours, *theirs):
    best = max(runs[name].median() for name in theirs if name in runs)
    return f"{runs[ours].median() / best:.2f}×"


def heading(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def draw_chart(path, races):
    """A bar for each contender of each race, scaled within its race."""
    parts, top = [], 8
    for title, runs in races.items():
        parts.append(f'<text x="12" y="{top + 16}" font-weight="bold">{escape(title)}</text>')
        top += 26
        fastest = max(run.median() for run in runs.values())
        for name, run in sorted(runs.items(), key=lambda item: -item[1].median()):
            width = 440 * run.median() / fastest
            colour = "#0b6bcb" if name == "sluice" else "#a9b4c0"
            parts += [
                f'<text x="132" y="{top + 13}" text-anchor="end">{escape(name)}</text>',
                f'<rect x="140" y="{top}" width="{width:.0f}" height="17" fill="{colour}"/>',
                f'<text x="{146 + width:.0f}" y="{top + 13}">{number(run.median())}/s</text>',
            ]
            top += 21
        top += 8
    size = f'width="680" height="{top}"'
    font = 'font-family="sans-serif" font-size="13" fill="#1c2430"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>',
        f'<rect {size} fill="white"/>',
    ]
    path.write_text("\n".join([*lines, *parts, "</svg>\n"]))
