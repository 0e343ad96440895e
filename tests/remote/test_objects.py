import io
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

from jaccal.places import objects
from jaccal.places.addresses import place
from support import clean, hide, read, survey, write

pytestmark = pytest.mark.slow
MASKED = hide(survey(60, 4))
QUICK = "--method", "mode", "--direct"


def test_every_file_of_a_run_may_be_an_object(cli, bucket):
    bucket.put("in.csv", MASKED)
    at = bucket.url
    cli("codebook", f"{at}/in.csv", "-o", f"{at}/book.toml")
    beside = (
        "--codebook",
        f"{at}/book.toml",
        "--report",
        f"{at}/r.html",
        "--save-model",
        f"{at}/m.jaccal",
    )
    cli("impute", f"{at}/in.csv", "-o", f"{at}/a b/out.csv", *beside, *QUICK)
    clean(MASKED, method="mode")
    assert bucket.get("a b/out.csv") == Path("out.csv").read_bytes()
    assert bucket.get("a b/out.flags.csv") == Path("out.flags.csv").read_bytes()
    assert len(bucket.keys()) == 6
    cli("impute", "in.csv", "-o", "wave.csv", "--model", f"{at}/m.jaccal", "--direct")
    assert read("wave.csv").equals(read("out.csv"))
    assert Path("wave.csv").stat().st_mode & 0o77 == 0
    assert "would overwrite" in cli("impute", f"{at}/*.csv", "-o", f"{at}/in.csv", status=2).err


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_objects_of_a_pattern_are_the_parts_of_one_table(cli, bucket, suffix):
    for number, part in enumerate(MASKED.iter_slices(25)):
        getattr(part, f"write_{suffix}")(content := io.BytesIO())
        bucket.put(f"export/part-{number}.{suffix}", content.getvalue())
    bucket.put(f"export/part-.{suffix}", b"")
    if suffix == "csv":
        bucket.put("export/part-9.csv", ",".join(MASKED.columns))
    cli("impute", f"{bucket.url}/export/part-*.{suffix}", "-o", "whole.csv", *QUICK)
    assert read("whole.csv").equals(clean(MASKED, method="mode").table)


def test_a_listing_goes_past_its_first_page(bucket):
    names = [f"drop/{number:04}.csv" for number in range(1005)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: bucket.put(name, "a"), [*names, "drop/notes.txt"]))
    assert list(objects.listing(place(f"{bucket.url}/drop/*.csv"))) == [
        f"{bucket.url}/{n}" for n in names
    ]


def test_faults_have_their_status_and_their_remedy(cli, bucket, monkeypatch):
    bucket.put("in.csv", MASKED)
    source, given = f"{bucket.url}/in.csv", write("in.csv", MASKED)
    assert "no such bucket or object" in cli("check", f"{bucket.url}/other.csv", status=2).err
    assert "no such bucket" in cli("impute", given, "-o", "s3://absent/o.csv", *QUICK, status=2).err
    assert "no such bucket" in cli("check", "s3://absent/drop/*.csv", status=2).err
    assert "Check the address" in cli("check", "s4://bucket/in.csv", status=2).err
    with monkeypatch.context() as patch:
        patch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        assert "AWS_PROFILE" in cli("check", source, status=2).err
        assert "AWS_PROFILE" in cli("impute", given, "-o", source, *QUICK, status=2).err
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    assert "tried 4 times" in cli("check", source, status=75).err


def test_a_missing_extra_is_named(cli, monkeypatch):
    import fsspec

    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3", raising=False)
    monkeypatch.setitem(sys.modules, "s3fs", None)
    assert "s3" not in fsspec.registry
    assert "'.[s3]'" in cli("check", "s3://bucket/in.csv", status=2).err


def test_any_other_store_of_fsspec_serves(cli):
    source, output = (
        path.absolute().as_uri() for path in (write("in.csv", MASKED), Path("o/o.parquet"))
    )
    assert json.loads(cli("impute", source, "-o", output, *QUICK, "--json").out)["rows"] == 60
    assert pl.read_parquet("o/o.parquet").equals(clean(MASKED, method="mode").table)
    assert sorted(path.name for path in Path("o").iterdir()) == ["o.flags.parquet", "o.parquet"]
