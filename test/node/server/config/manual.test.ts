/** Generates the tables of docs/configuration.md. After changing a setting: npm run docs */
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { type SettingDefinition, TOPICS } from '../../../../node/execution/settings/setting.ts';
import { formatSize } from '../../../../node/execution/settings/value-types.ts';
import { listSettings } from '../../../../node/server/config/catalog.ts';
import { IGNORED } from '../../../../node/server/config/foreign/ignored.ts';
import { REFUSED, REFUSED_DIRECTIVES } from '../../../../node/server/config/foreign/refused.ts';
import { formatMarkdownTable } from '../../../support/markdown.ts';

const MANUAL_PATH = fileURLToPath(new URL('../../../../docs/configuration.md', import.meta.url));
const MARKER = '<!-- The rest is generated from node/server/config by: npm run docs -->\n';

const formatCode = (text: string | number) => `\`${text === '' ? '""' : text}\``;
const formatCodeList = (names: readonly string[]) => names.map(formatCode).join(', ');

function formatDefault({ type, defaultValue }: SettingDefinition): string {
  if (typeof defaultValue === 'string') return defaultValue;
  const isSize = typeof defaultValue === 'number' && type.expects.startsWith('a size');
  return isSize ? formatSize(defaultValue) : type.print(defaultValue);
}

function buildSettingRow(setting: SettingDefinition): string[] {
  const notes = [
    setting.summary,
    setting.immutable && '*Start only.*',
    setting.protected && '*Protected.*',
    setting.aliases && `Also called ${formatCodeList(setting.aliases)}.`,
  ];
  return [
    formatCode(setting.name),
    formatCode(formatDefault(setting)),
    setting.type.expects,
    notes.filter(Boolean).join(' '),
  ];
}

test('the manual lists the settings as they are declared', async () => {
  const [head, tables] = readFileSync(MANUAL_PATH, 'utf8').split(MARKER);
  // Rows keep their order in the manual, and a new setting is appended to its topic.
  const getRowOffset = ({ name }: SettingDefinition) =>
    `${tables}\n| ${formatCode(name)} |`.indexOf(`\n| ${formatCode(name)} |`);
  const settings = listSettings().sort((a, b) => getRowOffset(a) - getRowOffset(b));
  const sections = [
    ...TOPICS.flatMap((heading) => [
      `## ${heading}`,
      formatMarkdownTable(
        ['Setting', 'Default', 'Takes', 'Meaning'],
        settings.filter(({ topic }) => topic === heading).map(buildSettingRow),
      ),
    ]),
    '## Refused settings',
    formatMarkdownTable(
      ['Setting', 'Accepted as', 'Otherwise refused because'],
      [
        ...Object.entries(REFUSED).map(([name, { entry, reason }]) => [formatCode(name), formatCode(entry[1]), reason]),
        ...[...REFUSED_DIRECTIVES].map(([name, { reason }]) => [formatCode(name), 'never', reason]),
      ],
    ),
    '## Settings without effect',
    formatMarkdownTable(
      ['Because', 'Settings'],
      Object.entries(IGNORED).map(([reason, entries]) => [reason, formatCodeList(Object.keys(entries))]),
    ),
  ];
  await expect(`${head}${MARKER}\n${sections.join('\n\n')}\n`).toMatchFileSnapshot(MANUAL_PATH);
});
