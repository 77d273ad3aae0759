"""The Grafana dashboard, which is short as a table and long as JSON."""

from typing import Final, NamedTuple

from compatgate.objects import Json


class Panel(NamedTuple):
    title: str
    unit: str
    queries: dict[str, str]
    """By legend."""


def _rate(counter: str, label: str) -> dict[str, str]:
    return {f"{{{{{label}}}}}": f"sum by ({label}) (rate({counter}[$__rate_interval]))"}


def _gauge(gauge: str, label: str) -> dict[str, str]:
    return {f"{{{{{label}}}}}": f"max by ({label}) ({gauge})"}


def _quantiles(histogram: str) -> dict[str, str]:
    buckets = f"sum by (le) (rate({histogram}_bucket[$__rate_interval]))"
    return {f"p{rank}": f"histogram_quantile(0.{rank}, {buckets})" for rank in (50, 99)}


_STATS: Final = (
    Panel("Webhooks up", "short", {"": 'sum(up{job="compatgate-webhook"})'}),
    Panel("Leaders", "short", {"": "sum(compatgate_leader)"}),
    Panel("Held pods", "short", {"": "sum(max by (reason) (compatgate_held_pods))"}),
    Panel("Drifted pods", "short", {"": "max(compatgate_drifted_pods)"}),
    Panel("Misplaced pods", "short", {"": "max(compatgate_misplaced_pods)"}),
    Panel("Stranded pods", "short", {"": "max(compatgate_stranded_pods)"}),
    Panel("Certificate left", "s", {"": "min(compatgate_certificate_expiry_timestamp_seconds > 0) - time()"}),
)
_GRAPHS: Final = (
    Panel("Admissions", "ops", _rate("compatgate_admissions_total", "outcome")),
    Panel("Admission latency", "s", _quantiles("compatgate_admission_duration_seconds")),
    Panel("Held pods", "short", _gauge("compatgate_held_pods", "reason")),
    Panel("Releases", "ops", _rate("compatgate_gated_duration_seconds_count", "state")),
    Panel("Time gated", "s", _quantiles("compatgate_gated_duration_seconds")),
    Panel("Queue depth", "short", _gauge("compatgate_queue_depth", "queue")),
    Panel("Look-ups", "ops", _rate("compatgate_lookups_total", "result")),
    Panel("Look-up latency", "s", _quantiles("compatgate_lookup_duration_seconds")),
    Panel("Look-up cache", "ops", _rate("compatgate_lookup_cache_total", "result")),
)


def dashboard() -> Json:
    edges = [24 * n // len(_STATS) for n in range(len(_STATS) + 1)]
    panels = [_panel(each, "stat", edges[n], 0, edges[n + 1] - edges[n], 4) for n, each in enumerate(_STATS)]
    panels += [_panel(each, "timeseries", n % 3 * 8, 4 + n // 3 * 8, 8, 8) for n, each in enumerate(_GRAPHS)]
    source = {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"}
    return {
        "uid": "compatgate",
        "title": "compatgate",
        "schemaVersion": 39,
        "refresh": "30s",
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": [source]},
        "panels": [{"id": number, **panel} for number, panel in enumerate(panels, 1)],
    }


def _panel(panel: Panel, kind: str, x: int, y: int, width: int, height: int) -> Json:
    return {
        "type": kind,
        "title": panel.title,
        "datasource": {"type": "prometheus", "uid": "${datasource}"},
        "gridPos": {"x": x, "y": y, "w": width, "h": height},
        "fieldConfig": {"defaults": {"unit": panel.unit}, "overrides": []},
        # Grafana's default thresholds would paint any value over 80 red.
        "options": {"colorMode": "none"} if kind == "stat" else {},
        "targets": [
            {"refId": chr(ord("A") + n), "legendFormat": legend, "expr": query}
            for n, (legend, query) in enumerate(panel.queries.items())
        ],
    }
