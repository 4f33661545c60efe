// node trace_processor.js FOLDER TRACE SQL: loads TRACE into Perfetto's own trace processor, and
// prints the text that SQL selects. FOLDER has the WebAssembly build from Perfetto's UI, which is a
// web worker that takes the messages of Perfetto's trace_processor.proto.
"use strict";
const fs = require("fs");
const vm = require("vm");

const [folder, trace, sql] = process.argv.slice(2);

const varint = (n) => (n < 128 ? [n] : [128 | n % 128, ...varint(Math.floor(n / 128))]);
const number = (field, n) => Buffer.from([...varint(field * 8), ...varint(n)]);
function message(field, ...parts) {
  const body = Buffer.concat(parts);
  return Buffer.concat([Buffer.from([...varint(field * 8 + 2), ...varint(body.length)]), body]);
}

/** The length-delimited fields with this number. */
function fields(bytes, wanted) {
  const found = [];
  let at = 0;
  const next = () => (bytes[at] < 128 ? bytes[at++] : bytes[at++] - 128 + 128 * next());
  while (at < bytes.length) {
    const [tag, size] = [next(), next()];
    if (tag % 8 !== 2) continue;
    if (tag >> 3 === wanted) found.push(bytes.subarray(at, at + size));
    at += size;
  }
  return found;
}

class XMLHttpRequest {
  open(method, name) { this.response = fs.readFileSync(`${folder}/${name}`); }
  send() {}
}
Object.assign(globalThis, {self: globalThis, location: {href: ""}, WorkerGlobalScope: class {}, XMLHttpRequest});
const {stdout} = process;
vm.runInThisContext(`((process) => {${fs.readFileSync(`${folder}/engine_bundle.js`)}\n})()`);

const replies = [];
const port = {postMessage: (bytes) => replies.push(bytes)};
self.onmessage({data: port});
setTimeout(() => {
  let sequence = 0;
  const request = (method, ...more) =>
    port.onmessage({data: message(1, number(1, sequence++), number(2, method), ...more)});
  request(1, message(101, fs.readFileSync(trace)));  // TPM_APPEND_TRACE_DATA
  request(2);  // TPM_FINALIZE_TRACE_DATA
  request(3, message(103, message(1, Buffer.from(sql))));  // TPM_QUERY_STREAMING

  for (const reply of fields(Buffer.concat(replies), 1)) {
    const [loaded, queried] = [fields(reply, 201), fields(reply, 203)];
    const errors = [...loaded, ...queried].flatMap((result) => fields(result, 2)).join("");
    if (errors) throw new Error(errors);
    for (const batch of queried.flatMap((result) => fields(result, 3))) {
      stdout.write(fields(batch, 5).join("").replaceAll("\0", "\n"));
    }
  }
});
