/** `slotkeep check`. */
import { existsSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import type { CommandModule } from 'yargs';
import { FileError, formatCheckCommand, REPAIR_FLAG } from '../../../node/persistence/file-error.ts';
import type { Repair } from '../../../node/persistence/repair.ts';
import { StartError } from '../../../node/platform/start-error.ts';
import type { Corruption, KeyStatistics } from '../../../node/server/check.ts';
import { escapeControlCharacters, escapeLines } from '../../terminal/escape.ts';
import { formatTable } from '../../terminal/table.ts';
import { UserError } from '../../terminal/user-error.ts';

const MAX_SHOWN_KEY_BYTES = 60;

/** Each repair removes at least one fault, and then the files are checked again. */
const MAX_REPAIR_COUNT = 16;

export const check: CommandModule<object, { path: string; databases: number; [REPAIR_FLAG]: boolean }> = {
  command: 'check <path>',
  describe: 'Verify an RDB file, an AOF or a data directory, and show what it holds',
  builder: (yargs) =>
    yargs
      .positional('path', { type: 'string', demandOption: true, describe: 'A file or a directory' })
      .option('databases', { type: 'number', default: 16, describe: 'How many databases an AOF may use' })
      .option(REPAIR_FLAG, {
        type: 'boolean',
        default: false,
        describe: 'Drop corrupt data, and every write after it. Without this flag no file is changed',
      })
      .check(({ databases }) => (Number.isInteger(databases) && databases > 0) || '--databases takes a count')
      .example('$0 check .slotkeep/node-1', 'Verify the files of one node'),
  async handler({ path, databases, [REPAIR_FLAG]: shouldRepair }) {
    const { checkFile, createCheckNode, findDataFiles } = await import('../../../node/server/check.ts');
    const files = statSync(path, { throwIfNoEntry: false })?.isDirectory() ? await findDataFiles(path) : [path];
    if (files.length === 0) throw new UserError(`There is no RDB file and no AOF in ${path}.`);
    const node = await createCheckNode(databases);
    try {
      for (const file of files) {
        let statistics: KeyStatistics | undefined = await checkFile(node, file);
        for (
          let repairCount = 0;
          shouldRepair && statistics?.corruption?.repair && repairCount < MAX_REPAIR_COUNT;
          repairCount++
        ) {
          await applyRepair(statistics.corruption.error, statistics.corruption.repair);
          statistics = existsSync(file) ? await checkFile(node, file) : undefined;
        }
        if (statistics?.corruption) {
          console.error(escapeLines(`${describeCorruption(statistics.corruption)}\n`));
          process.exitCode = 1;
        } else if (statistics) console.log(`${describeFile(file, statistics)}\n`);
      }
    } catch (error) {
      if (!(error instanceof FileError || error instanceof StartError || 'errno' in (error as Error))) throw error;
      throw new UserError((error as Error).message);
    }
  },
};

async function applyRepair({ message }: FileError, repair: Repair): Promise<void> {
  const { systemDisk } = await import('../../../node/platform/system/disk.ts');
  const { lockDataDirectory } = await import('../../../node/server/data-directory.ts');
  const startDirectory = process.cwd();
  process.chdir(repair.dataDirectory);
  const lock = await lockDataDirectory(systemDisk, process.cwd());
  const quarantine = resolve(await repair.apply().finally(lock.release));
  process.chdir(startDirectory);
  console.log(escapeLines(`${message}.\n${repair.description}\nRepaired. The original files are in ${quarantine}.\n`));
}

function describeCorruption({ error, repair }: Corruption): string {
  if (repair === undefined) return `${error.message}.\nCheck the whole data directory to see how to repair it.`;
  return [
    `${error.message}.`,
    'If a replica or a backup has the data, restore it from there.',
    repair.description,
    `To repair, stop the node and run: ${formatCheckCommand(repair.dataDirectory)} --${REPAIR_FLAG}`,
  ].join('\n');
}

/** Quotes, escapes and truncates `key`, which may contain any bytes. */
function formatKey(key: string): string {
  const text = JSON.stringify(Buffer.from(key.slice(0, MAX_SHOWN_KEY_BYTES), 'latin1').toString());
  return escapeControlCharacters(text) + (key.length > MAX_SHOWN_KEY_BYTES ? '…' : '');
}

function describeFile(file: string, { types, largest, requiredFeatures, libraries, tornTail }: KeyStatistics): string {
  const keys = [...types.values()].reduce((sum, type) => sum + type.keys, 0);
  const byType = [...types].sort().map(([name, { keys, sizeBytes }]) => [name, `${keys}`, `${sizeBytes}`]);
  const bySize = largest.map(({ key, dbIndex, type, sizeBytes }) => [
    formatKey(key),
    `${dbIndex}`,
    type,
    `${sizeBytes}`,
  ]);
  return [
    `${file} is valid. Keys: ${keys}. Function libraries: ${libraries}.`,
    ...(tornTail
      ? [`${tornTail.path} ends in an incomplete write at offset ${tornTail.offset}; the node truncates it at startup.`]
      : []),
    ...(keys > 0 ? [formatTable([['type', 'keys', 'bytes'], ...byType])] : []),
    ...(keys > 0 ? [formatTable([['largest keys', 'db', 'type', 'bytes'], ...bySize])] : []),
    ...[...requiredFeatures].map(
      ([feature, key]) =>
        `To load it, another server needs ${feature.requiredServer}, for ${feature.name} as in ${formatKey(key)}.`,
    ),
  ].join('\n\n');
}
