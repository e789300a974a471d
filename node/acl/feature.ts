/** Passwords, users and renamed commands. */

import type { FeatureContext } from '../execution/feature-context.ts';
import { ConfigError, type Directive } from '../execution/settings/directive.ts';
import { AccessControl, type AclDependencies } from './access-control.ts';
import { createAclCommand } from './command.ts';
import { isForeignName } from './foreign-commands.ts';
import { ACLLOG_MAX_LEN, REQUIREPASS } from './settings.ts';
import { buildUserLines, loadUsers, withRequiredPassword } from './stored-users.ts';

export function registerAcl(context: FeatureContext, dependencies: AclDependencies): AccessControl {
  const { commands, config, events, info } = context;
  const access = new AccessControl(context, dependencies);
  commands.add('server', [createAclCommand(context, access)]);
  config.get(ACLLOG_MAX_LEN).watch((count) => access.log.setMaxLength(count));
  config
    .get(REQUIREPASS)
    .watch((password) => access.setUser(withRequiredPassword(access.defaultUser, password, access)));
  config.getUserLines = () => buildUserLines(config, access);
  info.add('stats', () => access.log.getInfoFields(), { counters: 'all' });
  events.on('resetStats', () => access.log.resetCounts());
  return access;
}

/** Applies `rename-command` and loads the users. Both refer to commands, so this runs after all are registered. */
export function applyAccessRules(context: FeatureContext, access: AccessControl): void {
  const { config } = context;
  for (const statement of config.statements) if (statement.name === 'rename-command') renameCommand(context, statement);
  access.replaceUsers(loadUsers(context, access));
}

function renameCommand({ commands, keyspace }: FeatureContext, { args, location }: Directive): void {
  const [oldName, newName] = args;
  if (args.length !== 2 || !/^[!-{}~]{0,64}$/.test(newName)) {
    throw new ConfigError(
      'invalid-rename',
      location,
      'rename-command takes a command and its new name, of up to 64 ASCII characters, or "" to disable it.',
    );
  }
  const command = commands.findByName(oldName);
  if (command === undefined && isForeignName(oldName)) return;
  if (command === undefined || command.parent !== undefined) {
    throw new ConfigError('invalid-rename', location, 'rename-command names no command. Correct or remove it.');
  }
  if (commands.findByName(newName))
    throw new ConfigError('invalid-rename', location, 'the new name belongs to a command already. Choose another.');
  commands.rename(command, newName.toUpperCase());
  keyspace.unit.effects.getOriginalName = (loggedArgs) => commands.findTopLevel(loggedArgs)?.spec.name;
}
