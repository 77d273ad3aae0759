"""Random specs and nodes over a vocabulary so small that they often meet."""

from tests.spec.specs import needs

FEATURES = ("a.one", "a.two", "local.label")
DRIVER = "nvidia.com/cuda.driver-version.full"
NAMES = ("x", "y", "7")
VALUES = ("1", "5", "true", "false", "5.1_a", "many")
TEMPLATES = (
    "x=1",
    "{{range $d := .}}{{range $f := $d}}y={{len $f}}\n{{end}}{{end}}",
    "{{range .a.one}}{{.Name}}=true\n{{end}}",
    "{{range 6000}}{{end}}7=5",
    "no equals sign",
)
EXPRESSIONS = (
    *({"op": op} for op in ("", "Exists", "Exists", "DoesNotExist", "DoesNotExist", "IsTrue", "IsFalse")),
    {"op": "In", "value": ["1", "true", "x"]},
    {"op": "NotIn", "value": ["5", "y"]},
    {"op": "InRegexp", "value": ["^[0-9]"]},
    {"op": "Gt", "value": ["1"]},
    {"op": "GeLe", "value": ["1", "7"]},
    {"op": "Lt", "value": ["5.1"], "type": "version"},
)


def some(rng, choices, least=0):
    return rng.sample(choices, rng.randint(least, len(choices)))


def random_features(rng):
    def values():
        return {name: rng.choice(VALUES) for name in some(rng, NAMES)}

    makers = {
        "flags": lambda: {name: {} for name in some(rng, NAMES)},
        "attributes": values,
        "instances": lambda: [{"attributes": values()} for _ in range(rng.randint(0, 2))],
    }
    return {
        kind: {
            name: {"elements": make() if rng.random() < 0.9 else None}
            for name in (*FEATURES, "rule.matched")
            if rng.random() < (0.55 if name in FEATURES else 0.03)
        }
        for kind, make in makers.items()
    }


def random_labels(rng):
    labels = {name: rng.choice(VALUES) for name in some(rng, (*NAMES, "compat.compatgate.io/7"))}
    return rng.choice((labels, labels, labels | {DRIVER: rng.choice(("4.06", "5.1"))}, None))


def random_sets(rng, with_vars=True, features=FEATURES):
    def terms(least):
        return [term() for _ in range(rng.choice((least, 1, 1, 2)))]

    def term():
        made = {"feature": rng.choice((*features, "rule.matched") if stateful else features)}
        if rng.random() < 0.8:
            names = rng.sample(
                ("driver", "cuda") if made["feature"] == "gpu.nvidia" else NAMES, rng.choice((0, 1, 1, 1, 2))
            )
            made["matchExpressions"] = {name: rng.choice(EXPRESSIONS) for name in names}
        if rng.random() < 0.2:
            made["matchName"] = rng.choice(EXPRESSIONS)
        return made

    def rule():
        made = {"name": rng.choice("pq"), "matchFeatures": terms(0)}
        if rng.random() < 0.4:
            made["matchAny"] = [{"matchFeatures": terms(0)} for _ in range(rng.randint(1, 3))]
        if rng.random() < 0.5:
            made["vars"] = {rng.choice(NAMES): rng.choice(VALUES)}
        if stateful and rng.random() < 0.3:
            made["varsTemplate"] = rng.choice(TEMPLATES)
        return made

    sets = []
    for _ in range(rng.randint(1, 3)):
        stateful = with_vars and rng.random() < 0.5
        rules = [rule() for _ in range(rng.randint(1, 3))]
        sets.append(needs(*rules, tag=rng.choice(("", "s", "t")), weight=rng.choice((-1, 0, 10, 20))))
    return sets
