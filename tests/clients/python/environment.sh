# Sourced by the scripts beside it: enters the project, and puts Python with the pinned libraries on the path.

cd "$(dirname "${BASH_SOURCE[0]}")"
source ../../conda.sh

has_python() {
    python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' &>/dev/null
}

environment=$cache/clients/python
mkdir -p "$cache/clients"
# The Java tests use it too, and run meanwhile.
exec {lock}>"$environment.lock" && flock $lock
if ! cmp -s requirements.txt "$environment/installed.txt"; then
    has_python || PATH=$cache/python/bin:$PATH
    has_python || conda_install python python=3.13
    python3 -m venv --clear "$environment"
    "$environment/bin/pip" install --quiet --no-deps --requirement requirements.txt
    cp requirements.txt "$environment/installed.txt"
fi
exec {lock}>&-

PATH=$environment/bin:$PATH
