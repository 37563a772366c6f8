import csv
import io

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from scipy.stats import special_ortho_group

from so_lyap.errors import InputError
from so_lyap.tables import Conventions, CsvOutput, open_states, text
from so_lyap.tables.points import find_points

TRUTH = Rotation.random(6, rng=0)
RATES = np.random.default_rng(1).uniform(-1, 1, (6, 3))
XYZW, WXYZ = TRUTH.as_quat(), TRUTH.as_quat(scalar_first=True)
ROLL_PITCH_YAW = TRUTH.as_euler("ZYX")[:, ::-1]
ENTRIES = ",".join(f"r{i}{j}" for i in "123" for j in "123")


def lines(header, *blocks):
    rows = [",".join(map(repr, row)) for row in np.hstack(blocks).tolist()]
    return "\n".join([header, *rows]) + "\n"


CLEAN = lines("qw,qx,qy,qz,wx,wy,wz", WXYZ, RATES)


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "états [1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def read(source, n=3, d=3, state_names=(), **options):
    with open_states(source, n, d, Conventions(**options), state_names) as table:
        batches = list(table)
    return torch.cat([b.R for b in batches]).numpy(), torch.cat([b.x for b in batches]).numpy()


def echo(source):
    stream = io.StringIO()
    with open_states(source, 3, 3) as table, CsvOutput(stream) as output:
        for batch in table:
            output.write(batch.rows, {"value": batch.x[:, 0], "inside": batch.x[:, 0] > 0})
    return list(csv.reader(io.StringIO(stream.getvalue())))


FORMS = [
    ("qw,qx,qy,qz", WXYZ, {}),
    ("qw,qx,qy,qz", -WXYZ, {}),
    ("Q_X,Q_Y,Q_Z,Q_W", XYZW, {}),
    ("q_RS_w [],q_RS_x [],q_RS_y [],q_RS_z []", WXYZ, {}),
    (",".join(f"field.pose.orientation.{axis}" for axis in "xyzw"), XYZW, {}),
    ("quatW,quatX,quatY,quatZ", WXYZ, {}),
    ("w,x,y,z", WXYZ, {}),
    ("q[0],q[1],q[2],q[3]", WXYZ, {"quaternion_order": "wxyz"}),
    ("q1,q2,q3,q4", XYZW, {"quaternion_order": "xyzw"}),
    ("qx,qy,qz,qw", TRUTH.inv().as_quat(), {"world_to_body": True}),
    (ENTRIES, TRUTH.as_matrix().reshape(-1, 9), {}),
    (",".join(f"R_{i}{j}" for i in "012" for j in "012"), TRUTH.as_matrix().reshape(-1, 9), {}),
    ("rx,ry,rz", TRUTH.as_rotvec(), {}),
    ("rx,ry,rz", TRUTH.as_rotvec(degrees=True), {"angle_unit": "deg"}),
    ("roll,pitch,yaw", ROLL_PITCH_YAW, {"angle_unit": "rad"}),
    ("Roll (°),Pitch (°),Yaw (°)", np.degrees(ROLL_PITCH_YAW), {}),
    ("roll_deg,pitch_deg,yaw_deg", np.degrees(ROLL_PITCH_YAW), {}),
]


@pytest.mark.parametrize(("header", "values", "options"), FORMS)
def test_every_representation_gives_scipys_rotation(save, header, values, options):
    R, x = read(save(lines(header + ",wx,wy,wz", values, RATES)), **options)
    np.testing.assert_allclose(R, TRUTH.as_matrix(), atol=1e-12)
    np.testing.assert_array_equal(x, RATES)


@pytest.mark.parametrize(("header", "values", "options"), FORMS)
def test_writing_inverts_reading(save, header, values, options):
    with text.open_table(save(lines(header, values))) as table:
        columns = find_points(table, 3, True, Conventions(**options))
        (rows,) = table
    written = columns.write(columns.read(rows), rows)
    np.testing.assert_allclose(written, values[:, columns.indices], atol=1e-9)


@pytest.mark.parametrize(
    ("header", "factor", "options"),
    [
        ("x1,x2,x3", 1, {}),
        ("w_RS_S_x [rad s^-1],w_RS_S_y [rad s^-1],w_RS_S_z [rad s^-1]", 1, {}),
        ("gyro_x_dps,gyro_y_dps,gyro_z_dps", 180 / np.pi, {}),
        ("wx_deg_s,wy_deg_s,wz_deg_s", 180 / np.pi, {}),
        ("omega_x [°/s],omega_y [°/s],omega_z [°/s]", 180 / np.pi, {}),
        ("angular_velocity.x,angular_velocity.y,angular_velocity.z", 1, {}),
        ("rollspeed,pitchspeed,yawspeed", 1, {}),
        ("p,q,r", 30 / np.pi, {"rate_unit": "rpm"}),
    ],
)
def test_rates_come_out_in_radians_a_second(save, header, factor, options):
    _, x = read(save(lines("qw,qx,qy,qz," + header, WXYZ, RATES * factor)), **options)
    np.testing.assert_allclose(x, RATES, atol=1e-14)


@pytest.mark.parametrize(
    "change",
    [
        lambda s: s.replace(",", ";"),
        lambda s: s.replace(",", ";").replace(".", ","),
        lambda s: s.replace(",", "\t"),
        lambda s: s.replace(",", ", "),
        lambda s: "# a log\n# " + s.replace(",", "   ") + "# the end\n",
        lambda s: "\ufeff" + s.upper().replace("\n", "\r\n"),
        lambda s: s.replace("\n", "\r"),
        lambda s: s.replace("\n", ",\n\n  \n") + ",,,,,,,\n",
        lambda s: "Flight 7 roll pitch yaw\nExported,2024\n\n" + s,
        lambda s: '"' + s.strip().replace(",", '","').replace("\n", '"\n"') + '"',
        lambda s: s.replace("-", "−"),
        lambda s: s.replace("\n", "\n-,-,-,-,-,-,-\n", 1),
        lambda s: s.replace("\n", "\n-,-,-,-,rad/s,rad/s,rad/s\n", 1),
    ],
)
@pytest.mark.parametrize("small_blocks", [False, True])
def test_a_file_as_people_save_it_reads_as_the_clean_one(save, change, small_blocks, monkeypatch):
    if small_blocks:
        monkeypatch.setattr(text, "HEADER_WITHIN", 6)
        monkeypatch.setattr(text, "_BLOCK", 50)
    R, x = read(save(change(CLEAN)))
    np.testing.assert_allclose(R, TRUTH.as_matrix(), atol=1e-12)
    np.testing.assert_array_equal(x, RATES)


def test_setpoints_and_biases_are_not_taken_for_the_state(save):
    header = "q_des_w,q_des_x,q_des_y,q_des_z,b_w_x,b_w_y,b_w_z,imu_qx,imu_qy,imu_qz,imu_qw,p,q,r"
    R, x = read(save(lines(header, XYZW, -RATES, XYZW, RATES)))
    np.testing.assert_allclose(R, TRUTH.as_matrix(), atol=1e-12)
    np.testing.assert_array_equal(x, RATES)


def test_other_dimensions_and_extra_states(save):
    R, x = read(["angle_deg=90", "x1=0.5"], n=2, d=1)
    np.testing.assert_allclose(R, [[[0, -1], [1, 0]]], atol=1e-15)
    assert x.tolist() == [[0.5]]
    truth = special_ortho_group.rvs(4, 6, random_state=0)
    header = [f"r{i}{j}" for i in "1234" for j in "1234"] + [f"x{k}" for k in "123456"]
    R, x = read(save(lines(",".join(header), truth.reshape(6, 16), RATES, -RATES)), n=4, d=6)
    np.testing.assert_allclose(R, truth, atol=1e-12)
    pairs = ["rx=0", "ry=0", "rz=0", "wx=180", "wy=0", "wz=0", "x4=7", "lag=8"]
    _, x = read(pairs, d=5, state_names=["a", "b", "c", "z", "lag"], rate_unit="deg/s")
    np.testing.assert_allclose(x, [[np.pi, 0, 0, 7, 8]])


def test_a_rounded_matrix_becomes_the_nearest_rotation(save):
    typed = "0.33638,-0.01749,0.94156,-0.02078,-0.99972,-0.01114,0.94150,-0.01582,-0.33665"
    R, _ = read(save(f"{ENTRIES},wx,wy,wz\n{typed},0,0,0"))
    np.testing.assert_allclose(R[0].T @ R[0], np.eye(3), atol=1e-14)
    rotvec = Rotation.from_matrix(R[0]).as_rotvec()
    np.testing.assert_allclose(rotvec, [-2.565689, 0.036736, -1.807631], atol=1e-6)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\n0,0,0,0,0,0,0", r"row 7 \(line 9\).*not of length 1"),
        (CLEAN + "1,0,0,0,nan,0,0", r"line 8.*'wx' holds 'nan'"),
        (CLEAN + "1,0,0,0,0,,0", r"line 8.*'wy' is empty"),
        (CLEAN + "1,0,0,0,0,0", r"line 8.*6 cells"),
        (CLEAN + "1,0,0,0,0,5,0,0", r"line 8.*8 cells"),
        (CLEAN + '1,0,0,0,"1,234",0,0', r"line 8.*'1,234'"),
        (CLEAN + '1,0,0,0,"1,0,0\n', r"line 8.*quotation"),
        ("qw;qx;qy;qz;wx;wy;wz\n1;0;0;0;0,5;1.234;0", "'1.234'.*decimal commas"),
        (f"{ENTRIES},wx,wy,wz\n1,0,0,0,1,0,0,0,-1,0,0,0", "line 2.*determinant -1"),
        (f"{ENTRIES},wx,wy,wz\n1,0,0,0,1,0,0,0,2,0,0,0", "line 2.*not orthogonal"),
        ("qw,qx,qz,wx,wy,wz\n1,0,0,0,0,0", "no column qy"),
        ("qw,qx,qy,qz,wx,wz\n1,0,0,0,0,0", "no column wy"),
        ("qw,qx,qy,qz,QW,wx,wy,wz\n1,0,0,0,1,0,0,0", "'qw' and 'QW'"),
        ("q0,q1,q2,q3,wx,wy,wz\n1,0,0,0,0,0,0", "--quaternion-order"),
        ("1,0,0,0,0,0,0", "--quaternion-order"),
        ("roll,pitch,yaw,wx,wy,wz\n1,0,0,0,0,0", "--angle-unit"),
        ("rx,ry,rz,wx,wy,wz\n90,0,0,0,0,0", "--angle-unit"),
        ("rx,ry,rz,wx [mrad/s],wy,wz\n0,0,0,0,0,0", "mrad/s"),
        ("", "no table"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("1," * text.MAX_LINE, "a line of over"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_bad_input_is_refused_with_its_cause(save, content, message):
    with pytest.raises(InputError, match=message):
        read(save(content))


def test_a_header_and_an_option_must_agree():
    with pytest.raises(InputError, match="in deg, but --angle-unit says rad"):
        read(["angle_deg=1", "x1=0"], n=2, d=1, angle_unit="rad")


def test_output_keeps_the_users_text_as_text(save):
    content = (
        "id;note;value;rx;ry;rz;wx;wy;wz\n"
        '007;"a, ""b""\nc";1;0;0;0;0,5;0;0\n'
        "#8;=1+1;;0;0;0;-2;0;0\n"
    )
    assert echo(save(content)) == [
        ["id", "note", "value_input", "rx", "ry", "rz", "wx", "wy", "wz", "value", "inside"],
        ["007", 'a, "b"\nc', "1", "0", "0", "0", "0.5", "0", "0", "0.5", "true"],
        ["#8", "'=1+1", "", "0", "0", "0", "-2", "0", "0", "-2.0", "false"],
    ]


@pytest.mark.parametrize("header", ["qw,qx,qy,qz", ENTRIES, "rx,ry,rz", "roll_deg,pitch,yaw"])
def test_a_table_with_no_rows_gives_its_header(save, header):
    assert echo(save(header + ",wx,wy,wz\n")) == [f"{header},wx,wy,wz,value,inside".split(",")]
