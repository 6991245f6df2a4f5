// Usage: node embed.js FOLDER SOURCE
//
// Gzips each file of the built page in FOLDER, and writes the C++ SOURCE that implements
// web/assets.h with them.

import { createHash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { argv } from "node:process";
import { gzipSync } from "node:zlib";

const [folder, source] = argv.slice(2);

function filesUnder(path) {
  return readdirSync(join(folder, path), { withFileTypes: true }).flatMap((entry) =>
    entry.isDirectory() ? filesUnder(join(path, entry.name)) : [join(path, entry.name)],
  );
}

const parts = [];
const entries = [];
let offset = 0;
for (const path of filesUnder("").sort()) {
  const gzipped = gzipSync(readFileSync(join(folder, path)), { level: 9 });
  parts.push(gzipped);
  entries.push(`{${JSON.stringify(path)}, {armada_web_data + ${offset}, ${gzipped.length}}},`);
  offset += gzipped.length;
}
const data = Buffer.concat(parts);
writeFileSync(`${source}.bin`, data);

// ccache cannot see through .incbin, so the source must differ whenever the data does.
const digest = createHash("sha256").update(data).digest("hex");
const assembly = `.pushsection .rodata.web_${digest}, "a"
armada_web_data: .incbin ${JSON.stringify(`${source}.bin`)}
.popsection`;

writeFileSync(
  source,
  `// Written by web/tools/embed.js.

#include "web/assets.h"

asm(${JSON.stringify(assembly)});
extern "C" __attribute__((visibility("hidden"))) const char armada_web_data[];

namespace armada {

std::span<const WebAsset> WebAssets() {
  static const WebAsset kAssets[] = {
      ${entries.join("\n      ")}
  };
  return kAssets;
}

}  // namespace armada
`,
);
