from datetime import UTC, datetime

import numpy as np
import pytest

from so_lyap.errors import InputError
from so_lyap.tables import Conventions, recording
from so_lyap.tables.recording import Request, read_recording

NOON = datetime(2024, 1, 2, 12, tzinfo=UTC).timestamp()
QUARTER_TURN = [[0, -1, 0], [1, 0, 0], [0, 0, 1]]


@pytest.fixture
def read(tmp_path):
    def read(content, rotation=False, **request):
        (path := tmp_path / "log.txt").write_text(content)
        return read_recording(path, Request(3, rotation, **request), Conventions())

    return read


@pytest.mark.parametrize(
    ("header", "cells", "seconds"),
    [
        ("t", "1.5", 1.5),
        ("Time_ms", "1500", 1.5),
        ("time [h]", "2", 7200),
        ("timestamp", f"{NOON * 1e9:.0f}", NOON),
        ("timestamp", f"{NOON * 1e3:.0f}", NOON),
        ("time", "2024-01-02 12:00:00", NOON),
        ("time", "2024-01-02T12:00:00.25Z", NOON + 0.25),
        ("time", "2024-01-02T14:00:00+02:00", NOON),
        ("date", "2024/01/02", NOON - 43200),
        ("date", "02.01.2024 12:00", NOON),
        ("date", "2 Jan 2024 12:00:00", NOON),
        ("Date,Time", "2024-01-02,12:00", NOON),
        ("year,month,day,hour", "2024,1,2,12", NOON),
    ],
)
def test_times_become_seconds(read, header, cells, seconds):
    times = read(f"{header},x,y,z\n{cells},1,0,0", timed=True).times
    assert times.tolist() == pytest.approx([seconds], abs=1e-5, rel=0)


@pytest.mark.parametrize(
    "content",
    [
        "# timestamp tx ty tz qx qy qz qw\n1403636580.5 1 2 3 0 0 0.71 0.71",
        "# no names\n1403636580.5 1 2 3 0 0 0.71 0.71",
        "#timestamp [ns], p_RS_R_x [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []\n"
        "1403636580500000000,4.6,-0.71,0,0,-0.71",
    ],
)
def test_tum_and_euroc(read, content):
    log = read(content, rotation=True, timed=True)
    np.testing.assert_allclose(log.points, [QUARTER_TURN], atol=1e-15)
    assert log.times.item() == pytest.approx(1403636580.5, abs=1e-5, rel=0)


def test_pairs_tracks_and_context(read):
    content = "name,Lat,Long,wind,lat_next,long_next\nB,0,90,5,90,0\nA,0,0,6,0,180\nb,0,0,7,0,0"
    log = read(content, paired=True, track=["NAME"], context=["wind"])
    np.testing.assert_allclose(log.points, [[0, 1, 0], [1, 0, 0], [1, 0, 0]], atol=1e-15)
    np.testing.assert_allclose(log.later, [[0, 0, 1], [-1, 0, 0], [1, 0, 0]], atol=1e-15)
    assert (log.tracks.tolist(), log.context.tolist()) == ([0, 1, 0], [[5], [6], [7]])


@pytest.mark.parametrize(
    ("content", "request_", "message"),
    [
        ("time,x,y,z\n01/02/2024,1,0,0", {"timed": True}, "line 2.*01/02/2024"),
        ("year,month,day,x,y,z\n2024,2,30,1,0,0", {"timed": True}, "line 2.*day=30"),
        ("time,x,y,z\n01.02.24,1,0,0", {"timed": True}, "line 2.*no date"),
        ("id,lat,lon\na,1,2\nb,3,4\nTotal,4,6", {}, "line 4.*summary"),
        ("x,y,z\n1,0,0", {"timed": True}, r"data\.time"),
        ("x,y,z\n1,0,0", {"context": ["wind"]}, "no column 'wind'"),
        ("x,y,z,x_next,y_next\n1,0,0,1,0", {"paired": True}, "no column z_next"),
        ("x,y,z\n1,0,0\n1,1,0", {}, "line 3.*not of length 1"),
        ("lat,lon\n91,0", {}, "line 2.*latitude"),
    ],
)
def test_refusals(read, content, request_, message):
    with pytest.raises(InputError, match=message):
        read(content, **request_)


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_BYTES"])
def test_size_limits(read, monkeypatch, limit):
    monkeypatch.setattr(recording, limit, 2)
    with pytest.raises(InputError, match="over the limit"):
        read("x,y,z\n" + "1,0,0\n" * 3)
