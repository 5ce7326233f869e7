# shellcheck shell=bash
# Source this in bash to set up the checkout's environment, if need be, and to enter it.

_endo_pose_nav_enter() {
    local root venv ros=wheels site
    root=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")
    venv=$root/.venv
    if [[ ${ROS_VERSION-} == 2 ]]; then
        # The wheels must never mix with an installed ROS, so that one gets a venv of its own.
        ros=sourced
        venv+=-$ROS_DISTRO
    fi
    "$root/tools/setup" "$venv" "$ros" || return

    export VIRTUAL_ENV=$venv PATH=$venv/bin:$PATH
    export AMENT_PREFIX_PATH=$venv${AMENT_PREFIX_PATH:+:$AMENT_PREFIX_PATH}
    export LD_LIBRARY_PATH=$venv/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    if [[ $ros == sourced ]]; then
        # The checkout comes before any copy of it in a sourced workspace.
        site=("$venv"/lib/python3*/site-packages)
        export PYTHONPATH=$root:${site[0]}${PYTHONPATH:+:$PYTHONPATH}
    fi
}
_endo_pose_nav_enter
