/**
 * Commands and ACL categories of Valkey and Redis that Slotkeep may not implement.
 *
 * A rule may name them, so that existing users load unchanged. Any other unknown name is an error: a misspelled
 * `-flushal` must not be accepted as a restriction.
 */

const NAMES = new Set(
  `acl|delrole acl|digest acl|getrole acl|roles acl|setrole client|import-source cluster|migration cluster|slot-stats
  config|info memory|malloc-stats module|load module|loadex module|unload
  backup backup|abort backup|cleanup backup|help backup|list backup|seal backup|start backup|status
  bless bless|clear bless|get bless|scan bless|set
  himport himport|discard himport|discardall himport|prepare himport|set
  hotkeys hotkeys|get hotkeys|help hotkeys|reset hotkeys|start hotkeys|stop
  bitrangeintarray blmovem bzmove delex digest increx lmovem trimslots zmove zmovemember
  saddex sdiffcard sexpire sexpireat sexpiretime spersist spexpire spexpireat spexpiretime spttl sttl sunioncard
  xackdel xcfgset xdelex xidmprecord xnack
  @pathhash phdel phget phgetall phmget phmset phpathcount phpathdel phpathexists phpathscan phprefixes phscan phset
  @array arcount ardel ardelrange arget argetrange argrep arinfo arinsert arlastitems arlen armget armset arnext arop
  arring arscan arseek arset
  vadd vcard vdim vemb vgetattr vinfo vismember vlinks vrandmember vrange vrem vsetattr vsim
  @bloom @cms @cuckoo @json @search @tdigest @timeseries @topk`.split(/\s+/),
);

/** Commands of the modules that Valkey and Redis bundle. Slotkeep implements the Bloom filter commands itself. */
const MODULE_COMMAND = /^(?:cf|cms|ft|json|tdigest|topk|ts)\.[a-z_]+$/;

/** `name` is `command`, `command|subcommand` or `@category`. */
export function isForeignName(name: string): boolean {
  return NAMES.has(name.toLowerCase()) || MODULE_COMMAND.test(name.toLowerCase());
}
