# Process 1 of the node's namespaces. It shields the machine from the kubelet, then runs its arguments.
set -eu
[ $$ = 1 ] || { echo "only 'make test-node' may run this" >&2; exit 1; }

# crun will not run where it sees both versions of cgroups.
if mountpoint --quiet /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi

# Each `bind` keeps the change to this namespace's view of the mount.
checkout=$(findmnt --noheadings --first-only --output TARGET --target .)
for target in / /sys "$checkout" $(findmnt --noheadings --list --output TARGET --types cgroup,cgroup2); do
    mount --options remount,bind,ro "$target"
done
exec 3<"$PWD" 4<"$COMPATGATE_NODE_CACHE"
for folder in /run /var/lib /var/log /var/tmp /dev/shm; do
    mount --types tmpfs tmpfs "$folder"
done
# The checkout or the cache may lie under one of those.
uncover() { [ -d "$2" ] || { mkdir --parents "$2" && mount --no-canonicalize --bind "/proc/self/fd/$1" "$2"; }; }
uncover 3 "$PWD"
uncover 4 "$COMPATGATE_NODE_CACHE"
exec 3<&- 4<&-

# The kubelet wants these on the whole machine, so it is shown plain files that have them.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp --tmpdir=/run)
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "/proc/sys/${setting%=*}"
done
for folder in /proc/sys/vm /proc/sys/kernel /proc/sys/fs; do
    mount --rbind "$folder" "$folder"
    mount --options remount,bind,ro "$folder"
done

# buildah runs itself again with an empty environment, so the loader must know the unpacked libraries.
echo "$LD_LIBRARY_PATH" | tr : '\n' | xargs --delimiter='\n' ldconfig -X -C /run/ld.so.cache
mount --bind /run/ld.so.cache /etc/ld.so.cache
unset LD_LIBRARY_PATH
mount --make-rshared /

ip link set lo up
ip address add "$COMPATGATE_NODE_ADDRESS/32" dev lo

# Not exec: the shell stays to reap the orphans that containers leave.
TMPDIR=/var/tmp "$@"
