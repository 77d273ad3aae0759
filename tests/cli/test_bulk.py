from types import SimpleNamespace

from compatgate.cli.inputs.bulk import BulkFinder
from compatgate.image.answers import FailureCause, ImageFacts, LookupFailure, Query, result_of


def test_a_registry_that_only_times_out_is_given_up_on_and_no_other():
    asked = []

    def look_up(image, *_):
        asked.append(image)
        return (
            LookupFailure(FailureCause.TIMEOUT, "", "")
            if image.startswith("hung")
            else ImageFacts("sha256:1")
        )

    images = [f"{host}.example/app:{n}" for n in range(200) for host in ("hung", "well")]
    bulk = BulkFinder(SimpleNamespace(look_up=look_up), frozenset(), None)
    answers = bulk.look_up_all({image: [Query(image)] for image in images})
    assert [result_of(answers[image]) == "absent" for image in images] == [False, True] * 200
    assert len(asked) < 250
