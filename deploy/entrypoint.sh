#!/bin/sh
# Beam's runners start a worker's container with flags alone. Anything else is our command line.
case "${1:---help}" in
--help) exec intentrec --help ;;
--*) exec /opt/apache/beam/boot "$@" ;;
*) exec intentrec "$@" ;;
esac
