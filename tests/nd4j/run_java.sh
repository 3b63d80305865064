#!/usr/bin/env bash
# Usage: run_java.sh ND4J_BUILD MAIN.java [ARGUMENT...]
#
# Runs a Java program against ND4J 1.0.0-M2.1, with the classes of this folder and $CLASSPATH in reach. ND4J_BUILD
# is a Maven classifier such as linux-x86_64, or a release where the program's own pom.xml takes it for one. Needs a
# JDK 17 and Maven, which fetches about 130 MB the first time.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
nd4j_build=$1
main=$2
shift 2

# A pom.xml beside the program lists its jars in place of the one here.
project=$(cd "$(dirname "$main")" && pwd)
[[ -f $project/pom.xml ]] || project=$here
work=$here/../../build/$(basename "$project")/$nd4j_build
mkdir -p "$work"
if [[ ! $work/classpath -nt $project/pom.xml ]]; then
  mvn -q -B -f "$project/pom.xml" -Dnd4j.build="$nd4j_build" dependency:build-classpath \
    -Dmdep.outputFile="$work/classpath" >&2
fi
classpath=$work:$(<"$work/classpath")${CLASSPATH:+:$CLASSPATH}
javac -proc:none -cp "$classpath" -sourcepath "$project:$here" -Xprefer:source -d "$work" "$main"
exec java -cp "$classpath" -XX:ErrorFile="$work/crash.log" "$(basename "$main" .java)" "$@"
