// node perfetto_pipe.js DIRECTORY: runs the web worker that holds Perfetto's importer in its UI, and
// joins it to standard input and output. Each request and each answer follows its length.
import fs from "node:fs";
import path from "node:path";
import vm from "node:vm";

const directory = process.argv[2];
const wasm = fs.readFileSync(path.join(directory, "trace_processor.wasm"));

function read(size) {
  const bytes = Buffer.alloc(size);
  for (let done = 0; done < size;) {
    const more = fs.readSync(0, bytes, done, size - done);
    if (more === 0) process.exit(0);
    done += more;
  }
  return bytes;
}

function serve() {
  const parts = [];
  const port = { postMessage: (part) => parts.push(part) };
  globalThis.onmessage({ data: port });
  for (;;) {
    port.onmessage({ data: read(read(4).readUInt32LE()) });
    const answer = Buffer.concat([Buffer.alloc(4), ...parts.splice(0)]);
    answer.writeUInt32LE(answer.length - 4);
    for (let done = 0; done < answer.length;) done += fs.writeSync(1, answer, done);
  }
}

// The worker does not say when it is ready. That is when Node has nothing left to do.
process.once("beforeExit", serve);
const worker = {
  self: globalThis,
  location: { href: "" },
  importScripts() {},
  XMLHttpRequest: class {
    response = wasm;
    open() {}
    send() {}
  },
};
Object.assign(globalThis, worker);
console.log = console.warn = () => {};
const bundle = fs.readFileSync(path.join(directory, "engine_bundle.js"), "utf8");
vm.runInThisContext(`(process) => { ${bundle}\n}`)(undefined);
