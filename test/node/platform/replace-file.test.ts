import {
  chownSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import type { ReplaceOptions } from '../../../node/platform/disk.ts';
import { replaceFile, replaceFileSync } from '../../../node/platform/system/replace-file.ts';
import { createTestDir } from '../../support/index.ts';

describe.each([replaceFile, replaceFileSync])('%o', (implementation) => {
  const replace = async (path: string, options?: ReplaceOptions) => implementation(path, 'new', options);

  test.each([true, false])('follows a symbolic link (target exists: %s)', async (hasTarget) => {
    const directory = createTestDir();
    if (hasTarget) writeFileSync(join(directory, 'target'), 'old');
    symlinkSync('target', join(directory, 'link'));
    await replace(join(directory, 'link'));

    expect(readFileSync(join(directory, 'target'), 'utf8')).toBe('new');
    expect(lstatSync(join(directory, 'link')).isSymbolicLink()).toBe(true);
    expect(readdirSync(directory)).toEqual(['link', 'target']);
  });

  test.runIf(process.getuid?.() === 0)('keeps the owner and the group', async () => {
    const path = join(createTestDir(), 'file');
    writeFileSync(path, 'old');
    chownSync(path, 12, 34);
    await replace(path, { isPrivate: true });

    expect(statSync(path)).toMatchObject({ uid: 12, gid: 34, mode: 0o100600 });
  });

  test('replaces the temporary file that a crash left', async () => {
    const directory = createTestDir();
    writeFileSync(join(directory, 'file.tmp'), 'incomplete');
    await replace(join(directory, 'file'), { temporarySuffix: '.tmp' });

    expect(readdirSync(directory)).toEqual(['file']);
    expect(readFileSync(join(directory, 'file'), 'utf8')).toBe('new');
  });

  test('rejects a path that is not a regular file', async () => {
    const path = join(createTestDir(), 'directory');
    mkdirSync(path);
    await expect(replace(path)).rejects.toThrow(path);
    expect(statSync(path).isDirectory()).toBe(true);
  });
});
