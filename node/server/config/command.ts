/** CONFIG: reads, changes and saves the settings of a running node. */

import type { Call } from '../../execution/call.ts';
import { BROADCAST_TIPS, type Command, type CommandFlag, defineCommand } from '../../execution/command.ts';
import { type Config, RejectedChangeError } from '../../execution/settings/config.ts';
import { saveConfigFile } from '../../execution/settings/save-file.ts';
import { KIB, type SettingDefinition } from '../../execution/settings/setting.ts';
import { decodeText, encodeText, ValueError } from '../../execution/settings/value-types.ts';
import { describeSystemError } from '../../platform/system-error.ts';
import { ReplyError, SYNTAX_ERROR } from '../../protocol/errors.ts';
import { Glob } from '../../protocol/glob.ts';
import { ENABLE_PROTECTED_CONFIGS, isEnabledFor } from '../settings.ts';
import { SETTINGS_BY_NAME } from './catalog.ts';
import { buildNotices } from './notices.ts';
import { buildRewrittenFile } from './rewrite.ts';

const FLAGS: CommandFlag[] = ['admin', 'noscript', 'loading', 'stale'];

/** Each pattern is matched against hundreds of names, and each value must fit in a configuration file. */
const MAX_PATTERN_BYTES = 4096;
const MAX_VALUE_BYTES = 64 * KIB;

interface Hooks {
  resetStats(): void;
  warn(notice: string): void;
}

function createSetError(name: string, reason: string): ReplyError {
  return new ReplyError(`ERR CONFIG SET failed (possibly related to argument '${name}') - ${encodeText(reason)}`);
}

function throwAsReply(error: unknown): never {
  throw error instanceof RejectedChangeError ? createSetError(error.settingName, error.message) : error;
}

function replyWithSettings({ args, reply }: Call, config: Config): void {
  /** The matching settings by lower-case name. A name without wildcards is returned as the client spelled it. */
  const matchingSettings = new Map<string, [string, SettingDefinition]>();
  let patternBytes = 0;
  for (const pattern of args.getTexts(2)) {
    const lowerCasePattern = pattern.toLowerCase();
    const exactMatch = SETTINGS_BY_NAME.get(lowerCasePattern);
    if (exactMatch && !matchingSettings.has(lowerCasePattern))
      matchingSettings.set(lowerCasePattern, [pattern, exactMatch]);
    if (!/[*?[]/.test(pattern)) continue;
    patternBytes += pattern.length;
    if (patternBytes > MAX_PATTERN_BYTES) throw new ReplyError(`ERR the patterns exceed ${MAX_PATTERN_BYTES} bytes`);
    const glob = new Glob(lowerCasePattern);
    for (const [name, setting] of SETTINGS_BY_NAME) {
      if (!setting.hidden && !matchingSettings.has(name) && glob.matchesText(name))
        matchingSettings.set(name, [name, setting]);
    }
  }
  reply.map(matchingSettings.size);
  for (const [spelling, setting] of matchingSettings.values()) {
    reply.bulkText(spelling);
    reply.bulkText(encodeText(setting.type.print(config.get(setting).value)));
  }
}

/** Returns the settings that a CONFIG SET names, in order. Throws unless the client may change all of them. */
function findSettingsToSet({ args, client }: Call, config: Config): SettingDefinition[] {
  if (args.count % 2 !== 0) throw SYNTAX_ERROR;
  const maySetProtected = isEnabledFor(config.get(ENABLE_PROTECTED_CONFIGS).value, client);
  const byName = new Map<string, SettingDefinition>();
  for (let index = 2; index < args.count; index += 2) {
    const name = args.getExcerpt(index);
    const setting = SETTINGS_BY_NAME.get(name.toLowerCase());
    if (!setting) throw new ReplyError(`ERR Unknown option or number of arguments for CONFIG SET - '${name}'`);
    if (setting.immutable) throw createSetError(name, "can't set immutable config");
    if (setting.protected && !maySetProtected) throw createSetError(name, "can't set protected config");
    if (byName.has(name.toLowerCase())) throw createSetError(name, 'duplicate parameter');
    byName.set(name.toLowerCase(), setting);
  }
  return [...byName.values()];
}

function parseChanges({ args }: Call, settings: SettingDefinition[], config: Config): Map<SettingDefinition, unknown> {
  const changes = new Map<SettingDefinition, unknown>();
  for (const [index, setting] of settings.entries()) {
    const valueIndex = 3 + index * 2;
    try {
      if (args.getSize(valueIndex) > MAX_VALUE_BYTES)
        throw new ValueError(`argument must be at most ${MAX_VALUE_BYTES} bytes`);
      changes.set(setting, setting.type.parse(decodeText(args.getText(valueIndex)), config.get(setting).value));
    } catch (error) {
      throw error instanceof ValueError
        ? createSetError(args.getText(valueIndex - 1).toLowerCase(), error.message)
        : error;
    }
  }
  return changes;
}

function createSetHandler(config: Config, { warn }: Hooks): (call: Call) => void {
  const loggedNotices = new Set<string>();
  let isChangeInProgress = false;
  return (call) => {
    const settings = findSettingsToSet(call, config);
    const changes = parseChanges(call, settings, config);
    const acknowledge = () => {
      for (const notice of settings.flatMap((setting) => buildNotices([setting], config))) {
        if (!loggedNotices.has(notice)) warn(notice);
        loggedNotices.add(notice);
      }
      call.reply.ok();
    };
    // A failed change restores the old values, which would silently undo a concurrent change.
    if (isChangeInProgress) throw createSetError(settings[0].name, 'another change is in progress; try again');
    const asyncSetting = config.findAsyncChange(changes);
    if (asyncSetting === undefined) {
      try {
        config.update(changes);
      } catch (error) {
        throwAsReply(error);
      }
      return acknowledge();
    }
    if (!call.canSuspend) throw createSetError(asyncSetting.name, "can't be changed inside a transaction");
    isChangeInProgress = true;
    const pendingUpdate = config.updateAsync(changes).finally(() => {
      isChangeInProgress = false;
    });
    call.client.waitFor(pendingUpdate.catch(throwAsReply), acknowledge);
  };
}

function rewriteFile({ keyspace, reply }: Call, config: Config): void {
  const { file } = config;
  if (file === undefined) throw new ReplyError('ERR The server is running without a config file');
  try {
    const { disk } = keyspace.platform;
    saveConfigFile(disk, file, buildRewrittenFile(disk, file, config));
  } catch (error) {
    throw new ReplyError(`ERR Rewriting config file: ${encodeText(describeSystemError(error))}`);
  }
  reply.ok();
}

export function createConfigCommand(config: Config, hooks: Hooks): Command {
  return defineCommand({
    name: 'CONFIG',
    summary: 'Reads and changes the settings of the node.',
    arity: -2,
    subcommands: [
      {
        name: 'GET',
        summary: 'Replies with the settings whose names match any of the glob patterns.',
        syntax: 'pattern [pattern ...]',
        arity: -3,
        flags: FLAGS,
        run: (call) => replyWithSettings(call, config),
      },
      {
        name: 'SET',
        summary: 'Changes all of the settings, or none if one is rejected.',
        syntax: 'name value [name value ...]',
        arity: -4,
        flags: FLAGS,
        tips: BROADCAST_TIPS,
        run: createSetHandler(config, hooks),
      },
      {
        name: 'REWRITE',
        summary: 'Saves the current settings to the file that the node started with.',
        arity: 2,
        flags: FLAGS,
        tips: BROADCAST_TIPS,
        run: (call) => rewriteFile(call, config),
      },
      {
        name: 'RESETSTAT',
        summary: 'Resets the counters of INFO.',
        arity: 2,
        flags: FLAGS,
        tips: BROADCAST_TIPS,
        run({ reply }) {
          hooks.resetStats();
          reply.ok();
        },
      },
    ],
  });
}
