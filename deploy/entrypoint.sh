#!/bin/sh
# Beam's runners start a worker's container with flags alone. Anything else is our command line.
case "${1:---help}" in
--help | --version) exec intentrec "${1:---help}" ;;
--*) ;;
*) exec intentrec "$@" ;;
esac

# Beam's launcher stages files in this folder, and fails obscurely if it may not.
for flag; do
    folder=${flag#--semi_persist_dir=}
    if [ "$folder" != "$flag" ] && [ -d "$folder" ] && [ ! -w "$folder" ]; then
        echo "User $(id -u) cannot write to $folder. Build with --build-arg USER_ID=0." >&2
    fi
done
exec /opt/apache/beam/boot "$@"
