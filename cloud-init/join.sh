# shellcheck shell=sh disable=SC2154
# Fetches the agent and has it join. invitation.go sets the variables, and drops the comments.
fail() { echo "hkctl: $*" >&2; exit 1; }
main() {
	[ "$(id -u)" = 0 ] || fail "run this command as root; sudo -i opens a root shell"
	system=$(uname -sm)
	case $system in
	"Linux x86_64") arch=amd64 sum=$amd64 ;;
	"Linux aarch64") arch=arm64 sum=$arm64 ;;
	*) fail "this machine is $system; a node needs Linux on x86_64 or aarch64" ;;
	esac
	[ -n "$sum" ] || fail "the cluster has no agent for $arch; apply with a full install of hkctl, then invite again"
	command -v curl >/dev/null || fail "curl is missing; run apt-get install curl, then this command again"
	# /tmp may be mounted noexec.
	dir=$(mktemp -d "$folder/.hk-join.XXXXXX") || exit
	trap 'rm -rf "$dir"' EXIT
	trap 'exit 1' HUP INT TERM
	echo "$ca" >"$dir/ca"
	for address in $controllers $controllers $controllers ""; do
		[ -n "$address" ] || fail "no controller gave the agent; this machine must reach $controllers, so firewall.controller_sources must include it"
		curl -qfsS --http1.1 --noproxy '*' --connect-timeout 5 --max-time 600 --speed-time 30 --cacert "$dir/ca" --capath "$dir" \
			--connect-to "::$address" -o "$dir/hk-agent" "$url$arch" && break
		sleep 1
	done
	[ "$(sha256sum <"$dir/hk-agent")" = "$sum  -" ] ||
		fail "the agent's SHA-256 is not the invitation's; if the cluster was updated since, invite again"
	chmod 700 "$dir/hk-agent"
	# echo is part of the shell, so no process has the token among its arguments.
	# shellcheck disable=SC2086
	echo "$token" | "$dir/hk-agent" join "$dir/ca" $controllers
}
main
