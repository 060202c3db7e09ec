# Prints the machine and the versions that a run of the benchmark used. $1 is its Python,
# $2 the folder of its npm packages, and $3 lychee.

version() { grep -oE '[0-9]+(\.[0-9]+)+' | head -n 1; }

cpu=$(sed -n 's/^model name\s*: //p' /proc/cpuinfo | head -n 1)
echo "$cpu with $(nproc) cores$(grep -qw hypervisor /proc/cpuinfo && echo " (virtual)")"
echo "Linux $(uname -r | version)"
for program in rustc nginx haproxy curl wrk h2load aria2c dnsmasq "$3"; do
    case $program in nginx | haproxy) flag=-v ;; *) flag=--version ;; esac
    command -v "$program" >/dev/null && echo "${program##*/} $("$program" $flag 2>&1 | version)"
done
for crate in reqwest reqwest-retry isahc; do
    echo "$crate $(grep -A 1 -x "name = \"$crate\"" Cargo.lock | version)"
done
if [ -x "$1" ]; then
    "$1" --version
    "$1" -m pip freeze | sed -nE 's/^(aiohttp|dlt|polars|pyreqwest|uvloop|wreq)==/\1 /p'
fi
if [ -d "$2" ]; then
    npm list --prefix "$2" | sed -nE 's/.* (express.*)@/\1 /p'
fi
