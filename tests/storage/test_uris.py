import pytest

from birdseg_transforms import BirdsegError
from birdseg_transforms.storage import canonical_uri, file_name, path_of
from birdseg_transforms.storage.uris import access_url, without_secrets


@pytest.mark.parametrize(
    ("given", "canonical"),
    [
        ("/data/x/../a b%20#[1].wav", "file:///data/a b%20#[1].wav"),
        ("file:///data//a.wav", "file:///data/a.wav"),
        ("file://localhost/data/a.wav", "file:///data/a.wav"),
        ("GCS://bucket/x/./../a.wav", "gs://bucket/a.wav"),
        ("gs://bucket/", "gs://bucket"),
        ("gs://bucket/a//b?.wav", "gs://bucket/a//b?.wav"),
        ("abfs://north@account.example/a.wav", "abfs://north@account.example/a.wav"),
        ("s3a://key:secret@bucket/a.wav", "s3://bucket/a.wav"),
        ("https://me:secret@Host.example:443/a%20b%23.wav#t=3", "https://host.example/a b%23.wav"),
        ("https://host.example/a.wav?X-Goog-Signature=1&X-Goog-Date=2", "https://host.example/a.wav"),
        ("https://host.example/get?id=7&sig=1&se=2", "https://host.example/get?id=7"),
        ("https://me:se/c#r?et@host.example/a.wav", "https://host.example/a.wav"),
        ("https://me:123/secret@host.example/a.wav", "https://host.example/a.wav"),
        ("sftp://me@home.example:se@cret@host.example:22/a.wav", "sftp://host.example:22/a.wav"),
        ("http://nas:8080/me@home/a@2x.wav", "http://nas:8080/me@home/a@2x.wav"),
        ("gs://bucket/06:30@north.wav", "gs://bucket/06:30@north.wav"),
        ("tar://x/a.wav::/data/../b.tar", "tar://x/a.wav::file:///b.tar"),
    ],
)
def test_each_file_has_one_spelling(given, canonical):
    assert canonical_uri(given) == canonical
    assert canonical_uri(canonical) == canonical


def test_only_a_url_with_credentials_needs_keeping():
    assert access_url("https://host.example/a.wav?X-Amz-Signature=1")
    assert access_url("https://me:secret@host.example/a.wav")
    assert not access_url("https://host.example/get?id=7")
    assert not access_url("me@home/a.wav?sig=1")


def test_a_member_lies_below_its_container():
    assert path_of("zip://x/a.wav::gs://bucket/b.zip") == "bucket/b.zip/x/a.wav"
    assert file_name("https://host.example/a.wav?version=2") == "a.wav"


def test_a_link_is_its_target_unless_that_has_lost_the_name(tmp_path):
    (tmp_path / ".annex").mkdir()
    for link, target in {"alias.wav": "real.wav", "named.wav": ".annex/SHA256-1f.wav"}.items():
        (tmp_path / target).touch()
        (tmp_path / link).symlink_to(target)
    assert file_name(canonical_uri(tmp_path / "alias.wav")) == "real.wav"
    assert file_name(canonical_uri(tmp_path / "named.wav")) == "named.wav"


@pytest.mark.parametrize(
    "field", ["password=", "key=", "api_key=", "temp_url_sig=", "tempauth=", "open_sesame=", "dl=1?token=", ""]
)
def test_a_query_is_never_stored_or_shown(field):
    url = f"https://host.example/a.wav?{field}hunter2"
    assert "hunter2" not in canonical_uri(url) + without_secrets(f"cannot read '{url}': sorry")
    assert canonical_uri(canonical_uri(url)) == canonical_uri(url)
    assert access_url(url) == url


@pytest.mark.parametrize(
    "text",
    [" https://me:hunter2@host.example/a.wav", "https:/me:hunter2@host.example/a", "host.example/a.wav?key=hunter2"],
)
def test_a_mistyped_url_is_refused_and_not_shown(text):
    with pytest.raises(BirdsegError, match="mistyped URL") as raised:
        canonical_uri(text)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("field", ["key", "st", "pass"])
def test_files_that_differ_only_in_their_query_stay_distinct(field):
    assert len({canonical_uri(f"https://host.example/get?{field}={name}&token=1") for name in "ab"}) == 2
