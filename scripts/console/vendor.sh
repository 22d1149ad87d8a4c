#!/usr/bin/env bash
# Refresh the console's two libraries from npm. They ship in the wheel, so that users need no Node and no outside request.
set -euo pipefail
target=$(cd "$(dirname "$0")/../../oncue/api/console/static/vendor" && pwd)
cd "$(mktemp -d)"
tar xf "$(npm pack --silent @dagrejs/dagre@3.1.5)" --one-top-level=dagre --strip-components=1
tar xf "$(npm pack --silent uplot@1.6.32)" --one-top-level=uplot --strip-components=1
sed '/^\/\/# sourceMappingURL/d' dagre/dist/dagre.min.js >"$target/dagre.min.js"
cp uplot/dist/uPlot.iife.min.js uplot/dist/uPlot.min.css "$target"
cat dagre/LICENSE dagre/dist/dagre.min.js.LEGAL.txt >"$target/dagre.LICENSE.txt"
cp uplot/LICENSE "$target/uPlot.LICENSE.txt"
