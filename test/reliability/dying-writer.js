// Writes a set of files, and is killed or runs out of disk at the nth change that it makes to the disk.
import fs from 'node:fs';
import { writeMigration } from '../../dist/commands/generate/write.js';
import { writeFileSet } from '../../dist/commands/write-files.js';

const { folder, files, isMigration, step, fault, hasCleanupProcess } = JSON.parse(process.argv[2]);
if (!hasCleanupProcess) process.execPath = 'no such program';

let steps = 0;
for (const name of ['mkdirSync', 'writeFileSync', 'renameSync', 'linkSync', 'unlinkSync', 'rmSync']) {
  const real = fs[name];
  fs[name] = (...args) => {
    const takesRoom = name === 'writeFileSync' && args[1] !== '';
    if ((fault === 'kill' || takesRoom) && ++steps === step) {
      if (takesRoom) real(args[0], args[1].slice(0, 2));
      if (fault === 'kill') process.kill(process.pid, 'SIGKILL');
      throw Object.assign(new Error('ENOSPC: no space left on device, write'), { code: 'ENOSPC' });
    }
    return real(...args);
  };
}

const listed = Object.entries(files).map(([name, text]) => ({
  name,
  text,
  isSupporting: name.includes('down'),
}));
await (isMigration ? writeMigration(folder, listed) : writeFileSet(folder, files)).catch(
  ({ message, help }) => {
    console.error(`${message}; ${help}`);
    process.exitCode = 2;
  },
);
