/** Builds a node's settings from its file and flags. */
import { resolve } from 'node:path';
import { closest, distance } from 'fastest-levenshtein';
import { REQUIREPASS } from '../../acl/settings.ts';
import { Config } from '../../execution/settings/config.ts';
import { expandIncludes, parseDirectives, readConfigText } from '../../execution/settings/config-file.ts';
import { ConfigError, type Directive } from '../../execution/settings/directive.ts';
import type { SettingDefinition } from '../../execution/settings/setting.ts';
import { ValueError } from '../../execution/settings/value-types.ts';
import type { Disk } from '../../platform/disk.ts';
import { systemDisk } from '../../platform/system/disk.ts';
import { splitArgs } from '../../protocol/split-args.ts';
import { SETTINGS_BY_NAME, UnsupportedValueError } from './catalog.ts';
import { COMMAND_LINE, parseCommandLine } from './flags.ts';
import { REFUSED_DIRECTIVES } from './foreign/refused.ts';
import { buildNotices } from './notices.ts';

export { ConfigError };

const MAX_QUOTED_LENGTH = 60;
const STATEMENTS = ['user', 'rename-command'];

const truncate = (text: string) => (text.length > MAX_QUOTED_LENGTH ? `${text.slice(0, MAX_QUOTED_LENGTH)}...` : text);

function createUnsupportedError({ name, location }: Directive, reason: string): ConfigError {
  return new ConfigError(
    'unsupported',
    location,
    `${name} is not supported: ${reason}. Remove it to start without that feature.`,
  );
}

function findSetting(directive: Directive): SettingDefinition {
  const setting = SETTINGS_BY_NAME.get(directive.name);
  if (setting) return setting;
  const refusedDirective = REFUSED_DIRECTIVES.get(directive.name);
  if (refusedDirective) throw createUnsupportedError(directive, refusedDirective.reason);

  // Cuts at a separator of another format, as in `port=6380`: the rest is a value, and may be a secret.
  const name = truncate(directive.name.split(/[=:]/)[0]);
  if (SETTINGS_BY_NAME.has(name))
    throw new ConfigError('syntax', directive.location, `put only a space after ${name}.`);
  const nearest = closest(name, ['include', ...STATEMENTS, ...SETTINGS_BY_NAME.keys()]);
  const fix =
    distance(name, nearest) <= Math.max(2, name.length / 3)
      ? `Did you mean ${nearest}?`
      : 'Remove it, or see docs/configuration.md for the names.';
  throw new ConfigError('unknown-setting', directive.location, `there is no setting "${name}". ${fix}`);
}

function getValueText({ name, args, location }: Directive, { type }: SettingDefinition): string {
  if (args.length === 0 && !type.additive)
    throw new ConfigError('wrong-arity', location, `${name} has no value. Expected ${type.expects}.`);
  if (args.length > 1 && !type.toLines) {
    const fix = args[0].startsWith('--')
      ? `Expected ${type.expects} before the next flag`
      : 'Quote a value that contains spaces';
    throw new ConfigError('wrong-arity', location, `${name} takes one value, not ${args.length}. ${fix}.`);
  }
  // A list in one argument is split again, so `--save "''"` from a Compose file is the empty list.
  return ((type.toLines && args.length === 1 && splitArgs(args[0])) || args).join(' ');
}

/**
 * Applies `directives` in order to the defaults, and also returns the settings that they name. `environmentPassword` is
 * the value of `requirepass` if they leave that empty.
 */
export function applyDirectives(
  disk: Disk,
  directives: readonly Directive[],
  environmentPassword = '',
): { config: Config; explicitSettings: Set<SettingDefinition> } {
  const config = new Config();
  const explicitSettings = new Set<SettingDefinition>();
  for (const directive of expandIncludes(disk, directives)) {
    if (STATEMENTS.includes(directive.name)) {
      config.statements.push(directive);
      continue;
    }
    const setting = findSetting(directive);
    const { type } = setting;
    const text = getValueText(directive, setting);
    const current = config.get(setting).value;
    const isAppended = type.additive && explicitSettings.has(setting) && text !== '';
    try {
      config.get(setting).set(type.parse(isAppended ? `${type.print(current)} ${text}` : text, current));
    } catch (error) {
      if (error instanceof UnsupportedValueError) throw createUnsupportedError(directive, error.message);
      if (!(error instanceof ValueError)) throw error;
      const subject = setting.secret ? directive.name : `${directive.name} "${truncate(text)}"`;
      const reason = error.message.replace(/\.$/, '');
      throw new ConfigError('invalid-value', directive.location, `${subject}: ${reason}. Expected ${type.expects}.`);
    }
    explicitSettings.add(setting);
  }
  config.environmentPassword = environmentPassword;
  if (config.get(REQUIREPASS).value === '') config.get(REQUIREPASS).set(environmentPassword);
  return { config, explicitSettings };
}

/**
 * `argv` follows `slotkeep server`, and `environmentPassword` is SLOTKEEP_PASSWORD. The notices are for the log. Throws
 * a ConfigError for the first invalid directive.
 */
export function loadConfig(
  argv: readonly string[],
  environmentPassword?: string,
): { config: Config; notices: string[]; hasSecretFlag: boolean } {
  const { file, flags } = parseCommandLine(argv);
  const fromFile =
    file === undefined ? [] : parseDirectives(file, readConfigText(systemDisk, file, COMMAND_LINE).lines);
  const { config, explicitSettings } = applyDirectives(systemDisk, [...fromFile, ...flags], environmentPassword);
  if (environmentPassword === '' && config.get(REQUIREPASS).value === '') {
    throw new ConfigError(
      'missing-password',
      'SLOTKEEP_PASSWORD',
      'the variable is empty. Set a password, or unset it for no password.',
    );
  }
  config.file = file && resolve(file);
  config.hasEmptyPasswordFlag =
    config.get(REQUIREPASS).value === '' && flags.some(({ name }) => name === 'requirepass');
  const hasSecretFlag = flags.some(({ name }) => STATEMENTS.includes(name) || SETTINGS_BY_NAME.get(name)?.secret);
  const notices = buildNotices(explicitSettings, config);
  // An empty value typically comes from `--requirepass "$UNSET"`.
  if (config.get(REQUIREPASS).value === '' && explicitSettings.has(REQUIREPASS)) {
    notices.push('requirepass is empty, so it sets no password.');
  }
  return { config, notices, hasSecretFlag };
}
