/** Saves a configuration file or an ACL file, and restricts its mode when it gains a password. */
import type { Disk } from '../../platform/disk.ts';
import { splitArgs } from '../../protocol/split-args.ts';
import { SETTINGS_BY_NAME } from './setting.ts';

/** Returns the values of secret settings, and the passwords and password hashes of users. */
function findSecrets(content: Buffer): Set<string> {
  const lines = content.toString('latin1').split(/[\r\n]/);
  return new Set(
    lines.flatMap((line) => {
      const [keyword = '', ...args] = splitArgs(line) ?? line.split(' ');
      const name = keyword.toLowerCase();
      if (name === 'user') return args.slice(1).filter((rule) => /^[>#]/.test(rule));
      return SETTINGS_BY_NAME.get(name)?.secret ? args.filter((value) => value !== '') : [];
    }),
  );
}

export function saveConfigFile(disk: Disk, path: string, content: Buffer): void {
  const isFile = disk.statSync(path)?.isFile;
  const oldSecrets = isFile ? findSecrets(disk.readFileSync(path)) : new Set();
  disk.replaceFileSync(path, content, { isPrivate: !findSecrets(content).isSubsetOf(oldSecrets) });
}
