/** The fields of INFO persistence. */

import type { Clock } from '../platform/platform.ts';
import type { Persistence } from './persistence.ts';

type Fields = Record<string, string | number>;

const formatStatus = (hasFailed: boolean) => (hasFailed ? 'err' : 'ok');

/** Builds the single-line fields `<prefix>0`, `<prefix>1` and so on. */
function buildListFields(prefix: string, texts: readonly string[]): Fields {
  return Object.fromEntries(texts.map((text, index) => [prefix + index, text.replace(/\p{Cc}+/gu, ' ')]));
}

export function buildPersistenceInfo(persistence: Persistence, logHead: number, clock: Clock): Fields {
  const { aof, saveJob, rewriteJob, loading, lastLoad } = persistence;
  return {
    loading: Number(loading !== undefined),
    async_loading: 0,
    rdb_changes_since_last_save: persistence.unsavedChanges,
    rdb_bgsave_in_progress: Number(saveJob.isRunning),
    rdb_last_save_time: Math.floor(persistence.savedAtMs / 1000),
    rdb_last_bgsave_status: formatStatus(saveJob.failureCount > 0),
    rdb_last_bgsave_time_sec: saveJob.lastDurationSeconds,
    rdb_current_bgsave_time_sec: saveJob.currentDurationSeconds,
    rdb_saves: saveJob.successCount,
    rdb_last_load_keys_expired: lastLoad.expiredKeys,
    rdb_last_load_keys_loaded: lastLoad.keys,
    aof_enabled: Number(aof.writer !== undefined),
    aof_rewrite_in_progress: Number(rewriteJob.isRunning),
    aof_rewrite_scheduled: 0,
    aof_last_rewrite_time_sec: rewriteJob.lastDurationSeconds,
    aof_current_rewrite_time_sec: rewriteJob.currentDurationSeconds,
    aof_last_bgrewrite_status: formatStatus(rewriteJob.failureCount > 0),
    aof_rewrites: rewriteJob.successCount,
    aof_rewrites_consecutive_failures: rewriteJob.failureCount,
    aof_last_write_status: formatStatus(persistence.isDiskFull),
    ...(aof.writer && {
      aof_current_size: aof.sizeBytes,
      aof_base_size: aof.baseSizeBytes,
      aof_buffer_length: logHead - aof.writer.offset,
    }),
    ...buildListFields('storage_repair', persistence.repairs),
    ...buildListFields('storage_quarantine', persistence.quarantines.unresolvedPaths),
    ...(loading && buildLoadingInfo(loading, clock)),
  };
}

export function buildLoadingInfo({ reader, startedAtMs }: NonNullable<Persistence['loading']>, clock: Clock): Fields {
  const fraction = reader.readBytes / Math.max(reader.totalBytes, 1);
  return {
    loading_start_time: Math.floor(startedAtMs / 1000),
    loading_total_bytes: reader.totalBytes,
    loading_loaded_bytes: reader.readBytes,
    loading_loaded_perc: (fraction * 100).toFixed(2),
    loading_eta_seconds:
      fraction === 0 ? 1 : Math.ceil(((clock.readWallMs() - startedAtMs) / 1000) * (1 / fraction - 1)),
  };
}
