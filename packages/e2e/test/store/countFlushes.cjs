// Loaded with `--require`. It adds one character to the file that FLUSHES names for each flush that the process asks for.
const fs = require("node:fs")

const counting = (owner, names) => {
  for (const name of names) {
    const flush = owner[name]
    owner[name] = function (...args) {
      fs.appendFileSync(process.env.FLUSHES, ".")
      return flush.apply(this, args)
    }
  }
}

counting(fs, ["fsync", "fsyncSync", "fdatasync", "fdatasyncSync"])
void fs.promises.open(__filename).then((file) => {
  counting(Object.getPrototypeOf(file), ["sync", "datasync"])
  return file.close()
})
