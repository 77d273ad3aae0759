import pytest

from compatgate.spec.bundle import split_specs
from compatgate.spec.lint import lint_file
from sandbox.objects import needs

X86, ARM = needs("AVX2"), needs("SVE")
AMD64, ARM64 = "# Platforms: linux/amd64\n", "# Platforms: linux/arm64\n"
IMAGE = "# Image:     app:1\n# Digest:    sha256:aa\n"
DIGESTS = "# Artifact:  sha256:bb\n# Spec:      sha256:cc\n"


@pytest.mark.parametrize(
    ("text", "specs"),
    [
        (f"{AMD64}{X86}---\n{ARM64}{ARM}", {"linux/amd64": X86, "linux/arm64": ARM}),
        (
            f"{AMD64}---\n{X86}---\n# mine\n{ARM}---\n",
            {"linux/amd64": f"---\n{X86}", "": f"# mine\n{ARM}---\n"},
        ),
        (f"{IMAGE}{DIGESTS}{X86}", {"": X86}),
        (f"{IMAGE}{ARM64}# Artifact:  none\n{AMD64}{DIGESTS}{X86}", {"linux/amd64": X86}),
        (f"# Platforms: linux/amd64 (for the whole image)\n{DIGESTS}{ARM64}{X86}", {"": ARM64 + X86}),
        (f"#platforms: linux/amd64, linux/386\n{X86}", {"linux/amd64 linux/386": X86}),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_each_document_is_for_the_platforms_that_its_comment_names(text, specs, encoding):
    read = split_specs(text.encode(encoding), "f")
    assert {" ".join(each.platforms): each.data.decode() for each in read} == specs
    for ending in ("\r\n", "\r"):
        saved = text.replace("\n", ending).encode(encoding)
        assert [each.platforms for each in split_specs(saved, "f")] == [each.platforms for each in read]
        assert lint_file(saved, "f") == []


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\xff",
        X86.encode("utf-16"),
        f"# Platforms: our servers\n{X86}".encode(),
        f"{X86}{AMD64}".encode(),
    ],
    ids=range(5),
)
def test_any_other_file_is_left_as_it_is(data):
    assert [(each.platforms, each.data) for each in split_specs(data, "f")] == [((), data)]


@pytest.mark.parametrize(
    ("text", "where", "message"),
    [
        (f"{AMD64}{X86}---\n{AMD64}{ARM}", AMD64, "a second spec for linux/amd64"),
        (f"{AMD64}{X86}---\n# Platforms: arm64\n{ARM}", "arm64", "such as linux/amd64"),
        (f"{AMD64}{X86}---\n{ARM64}{needs('NEON')}", "NEON", "ASIMD"),
        (f"{X86}---\n{ARM}", "---", "document"),
    ],
    ids=range(4),
)
def test_a_finding_has_its_line_in_the_whole_file(text, where, message):
    (finding,) = lint_file(text.encode(), "f")
    assert finding.line == text[: text.rindex(where)].count("\n") + 1
    assert message in finding.message
