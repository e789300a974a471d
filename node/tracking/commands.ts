/** The subcommands of CLIENT for client-side caching. */

import type { Call } from '../execution/call.ts';
import type { CommandFlag, CommandSpec } from '../execution/command.ts';
import { ReplyError, SYNTAX_ERROR } from '../protocol/errors.ts';
import { estimatePrefixBytes, type Tracker, type Tracking, type TrackingOptions } from './tracking.ts';

const flags: CommandFlag[] = ['noscript', 'loading', 'stale'];
const acl = ['connection'] as const;
/** Every write is compared with every prefix. */
const MAX_PREFIXES = 1024;
const TOO_MANY_PREFIXES = new ReplyError(`ERR A client can track at most ${MAX_PREFIXES} prefixes`);
const MODE_SWITCH_ERROR_SUFFIX =
  'before disabling tracking for this client, and then re-enabling it with a different mode.';

interface Request {
  switches: Set<string>;
  redirectId: number;
  prefixes: string[];
}

function parseRequest({ args, client }: Call, tracking: Tracking): Request {
  const request: Request = { switches: new Set(), redirectId: 0, prefixes: [] };
  let prefixBytes = 0;
  for (let index = 3; index < args.count; index++) {
    const keyword = args.getKeyword(index);
    const hasValue = index + 1 < args.count;
    if (keyword === 'PREFIX' && hasValue) {
      if (request.prefixes.length === MAX_PREFIXES) throw TOO_MANY_PREFIXES;
      prefixBytes += estimatePrefixBytes(args.getSize(++index));
      client.checkStateCapacity(prefixBytes);
      request.prefixes.push(args.getText(index));
    } else if (keyword === 'REDIRECT' && hasValue) {
      if (request.redirectId !== 0) throw new ReplyError('ERR A client can only redirect to a single other client');
      request.redirectId = args.getInt(++index);
      if (tracking.clients.find(request.redirectId) === undefined) {
        throw new ReplyError('ERR The client ID you want redirect to does not exist');
      }
    } else if (/^(BCAST|OPTIN|OPTOUT|NOLOOP)$/.test(keyword)) request.switches.add(keyword);
    else throw SYNTAX_ERROR;
  }
  return request;
}

function validateOptions({ switches, redirectId, prefixes }: Request, previous: Tracker | undefined): TrackingOptions {
  const [isBcast, isOptIn, isOptOut] = ['BCAST', 'OPTIN', 'OPTOUT'].map((keyword) => switches.has(keyword));
  if (!isBcast && prefixes.length > 0) throw new ReplyError('ERR PREFIX option requires BCAST mode to be enabled');
  if (previous !== undefined && isBcast !== (previous.mode === 'bcast')) {
    throw new ReplyError(`ERR You can't switch BCAST mode on/off ${MODE_SWITCH_ERROR_SUFFIX}`);
  }
  if (isBcast && (isOptIn || isOptOut)) throw new ReplyError('ERR OPTIN and OPTOUT are not compatible with BCAST');
  if (isOptIn && isOptOut) throw new ReplyError("ERR You can't specify both OPTIN mode and OPTOUT mode");
  if ((isOptIn && previous?.mode === 'optout') || (isOptOut && previous?.mode === 'optin')) {
    throw new ReplyError(`ERR You can't switch OPTIN/OPTOUT mode ${MODE_SWITCH_ERROR_SUFFIX}`);
  }
  checkPrefixes(prefixes, previous?.prefixes ?? []);
  return {
    mode: (isBcast && 'bcast') || (isOptIn && 'optin') || (isOptOut && 'optout') || 'default',
    noLoop: switches.has('NOLOOP'),
    redirectId,
    prefixes: isBcast && prefixes.length === 0 ? [''] : prefixes,
  };
}

function checkPrefixes(added: string[], existing: string[]): void {
  if (added.length + existing.length > MAX_PREFIXES) throw TOO_MANY_PREFIXES;
  if (added.length === 0) return;
  const allPrefixes = [...added, ...existing];
  // In sorted order, the prefixes that start with another one follow it directly.
  const [first, ...rest] = [...allPrefixes.keys()].sort((a, b) =>
    allPrefixes[a] < allPrefixes[b] ? -1 : Number(allPrefixes[a] > allPrefixes[b]),
  );
  let shorterIndex = first;
  for (const index of rest) {
    const [prefixIndex, otherIndex] = [Math.min(index, shorterIndex), Math.max(index, shorterIndex)];
    if (!allPrefixes[index].startsWith(allPrefixes[shorterIndex])) shorterIndex = index;
    else if (prefixIndex < added.length) {
      const kind = otherIndex < added.length ? 'another provided' : 'an existing';
      throw new ReplyError(
        `ERR Prefix '${allPrefixes[prefixIndex].slice(0, 128)}' overlaps with ${kind} prefix '${allPrefixes[otherIndex].slice(0, 128)}'. ` +
          'Prefixes for a single client must not overlap.',
      );
    }
  }
}

function getTrackingFlags(tracker: Tracker | undefined): string[] {
  if (tracker === undefined) return ['off'];
  const { mode, hasCachingOverride, noLoop, isRedirectBroken } = tracker;
  return [
    'on',
    mode !== 'default' && mode,
    hasCachingOverride && (mode === 'optin' ? 'caching-yes' : 'caching-no'),
    noLoop && 'noloop',
    isRedirectBroken && 'broken_redirect',
  ].filter((flag) => flag !== false);
}

export function createTrackingCommands(tracking: Tracking): CommandSpec[] {
  const { trackers } = tracking;
  return [
    {
      name: 'TRACKING',
      summary: 'Sets whether this connection is told when keys change: those it has read, or all with a prefix.',
      syntax: 'ON | OFF [REDIRECT id] [BCAST] [PREFIX prefix ...] [OPTIN | OPTOUT] [NOLOOP]',
      arity: -3,
      flags,
      acl,
      run(call) {
        const { args, client, reply } = call;
        const request = parseRequest(call, tracking);
        if (args.is(2, 'ON')) tracking.start(client, validateOptions(request, trackers.get(client.id)));
        else if (args.is(2, 'OFF')) tracking.stop(client);
        else throw SYNTAX_ERROR;
        reply.ok();
      },
    },
    {
      name: 'CACHING',
      summary: 'Tracks the keys of the next command under OPTIN, or leaves them out under OPTOUT.',
      syntax: 'YES | NO',
      arity: 3,
      flags: [...flags, 'allow_busy'],
      acl,
      run({ args, client, reply }) {
        const tracker = trackers.get(client.id);
        if (tracker === undefined) {
          throw new ReplyError(
            'ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled',
          );
        }
        const keyword = args.getKeyword(2);
        if (keyword !== 'YES' && keyword !== 'NO') throw SYNTAX_ERROR;
        const mode = keyword === 'YES' ? 'optin' : 'optout';
        if (tracker.mode !== mode) {
          throw new ReplyError(
            `ERR CLIENT CACHING ${keyword} is only valid when tracking is enabled in ${mode.toUpperCase()} mode.`,
          );
        }
        tracker.hasCachingOverride = true;
        reply.ok();
      },
    },
    {
      name: 'GETREDIR',
      summary: 'Replies with the id of the client that gets the invalidations: 0 for this one, -1 without tracking.',
      arity: 2,
      flags: [...flags, 'allow_busy'],
      acl,
      run: ({ client, reply }) => reply.integer(trackers.get(client.id)?.redirectId ?? -1),
    },
    {
      name: 'TRACKINGINFO',
      summary: 'Describes how this connection is tracked.',
      arity: 2,
      flags,
      acl,
      run({ client, reply }) {
        const tracker = trackers.get(client.id);
        const flagNames = getTrackingFlags(tracker);
        reply.map(3);
        reply.bulkText('flags');
        reply.set(flagNames.length);
        for (const flagName of flagNames) reply.bulkText(flagName);
        reply.bulkText('redirect');
        reply.integer(tracker?.redirectId ?? -1);
        reply.bulkText('prefixes');
        reply.bulkTexts(tracker?.prefixes.toSorted() ?? []);
      },
    },
  ];
}
