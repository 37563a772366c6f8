import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("so-lyap tr", {"train"}),
        ("so-lyap reproduce ly", {"lyapunov"}),
        ("so-lyap train +system=van", {"van_der_pol", "van_der_pol_stiff"}),
        ("so-lyap train pre", {"preset="}),
    ],
)
def test_tab_in_bash(cli, line, expected):
    script = f"""
{cli("completion bash").out}
COMP_LINE='{line}' COMP_POINT={len(line)} COMP_TYPE=9
export COMP_WORDBREAKS=' =:'
_python_argcomplete so-lyap 2>/dev/null
printf '%s\\n' "${{COMPREPLY[@]}}"
"""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    offered = subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path})
    assert set(offered.decode().split()) == expected
