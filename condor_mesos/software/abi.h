// Just enough declarations to call the Mesos 1.11.0 library that mesos.py pins.
// Names and signatures give the linker its symbols. Object contents stay unknown:
// each class reserves more room than the real one needs.
#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>

using std::string;
struct Room { alignas(8) char bytes[1 << 15]; };

// Nothing is ever destroyed. The empty destructors only make the compiler return
// these types through memory, as the library does.
template <class T> struct Option {
  int absent = 1;
  union { T value; };
  Option() {}
  Option(const T& given) : absent(0), value(given) {}
  ~Option() {}
};
struct Error { string message; };
template <class T, class E = Error> struct Try { Option<T> result; Option<E> error; };
struct Duration { int64_t nanoseconds; static Try<Duration> parse(const string&); };
using Text = Option<string>;

namespace zookeeper {
struct Authentication { string scheme, credentials; };
struct URL { Option<Authentication> login; string servers, path; static Try<URL> parse(const string&); };
}

namespace process {
struct ProcessBase { virtual ~ProcessBase(); Room room; };
struct UPID { ~UPID() {} Room room; };
struct RateLimiter;
template <class T> struct Owned { std::shared_ptr<T> pointer; };
bool initialize(const Text& delegate, const Text& writeRealm, const Text& readRealm);
UPID spawn(ProcessBase*, bool manage);
bool wait(const UPID&, const Duration&);
namespace ID { string generate(const string&); }
namespace network {
namespace unix { struct Address; }
namespace internal { template <class A> struct Socket { void* pointers[2]; }; }
}
}

namespace flags {
struct Warnings { void* vector[3]; };
struct FlagsBase {
  virtual ~FlagsBase();
  Try<Warnings> load(const Text& prefix, int, const char* const*, bool unknowns, bool duplicates);
  string usage(const Text&) const;
  Room room;
};
template <class T> Try<T> fetch(const string&);
}

namespace mesos {
struct ACLs { Room room; };
struct MasterInfo { MasterInfo(const MasterInfo&); Room room; };
struct Authorizer { static Try<Authorizer*> create(const ACLs&); };
struct SecretResolver { static Try<SecretResolver*> create(const Text&); };
struct SecretGenerator;
namespace allocator { struct Allocator; }
namespace log {
struct Log {
  Log(int quorum, const string& path, const std::set<process::UPID>&, bool initialize, const Text&);
  Log(int quorum, const string& path, const string& servers, const Duration&, const string& znode,
      const Option<zookeeper::Authentication>&, bool initialize, const Text&);
  Room room;
};
}
namespace state {
struct InMemoryStorage { InMemoryStorage(); Room room; };
struct LogStorage { LogStorage(log::Log*, size_t diffs); Room room; };
struct State { void* unusedVtable; void* storage; };
}
namespace master {
namespace contender {
struct MasterContender { static Try<MasterContender*> create(const Text&, const Text&, const Option<Duration>&); };
}
namespace detector {
struct MasterDetector { static Try<MasterDetector*> create(const Text&, const Text&, const Option<Duration>&); };
struct StandaloneMasterDetector : MasterDetector { void appoint(const Option<MasterInfo>&); };
}
}
namespace slave {
struct ResourceEstimator { static Try<ResourceEstimator*> create(const Text&); };
struct QoSController { static Try<QoSController*> create(const Text&); };
}

namespace internal {
struct PendingFutureTracker;
struct Files { Files(const Text& realm, const Option<Authorizer*>&); Room room; };
struct VersionProcess : virtual process::ProcessBase { VersionProcess(); Room room; };
namespace logging {
struct Flags : virtual flags::FlagsBase { Flags(); Room room; };
void initialize(const string& program, bool catchSignals, const Option<Flags>&);
}
namespace master {
struct Flags : virtual logging::Flags { Flags(); Room room; };
struct Registrar { Registrar(const Flags&, state::State*, const Text& realm); Room room; };
namespace allocator {
struct DRFSorter;
template <class, class> struct HierarchicalAllocatorProcess;
template <class> struct MesosAllocator { MesosAllocator(); Room room; };
using Default = MesosAllocator<HierarchicalAllocatorProcess<DRFSorter, DRFSorter>>;
}
struct Master : virtual process::ProcessBase {
  Master(mesos::allocator::Allocator*, Registrar*, Files*, mesos::master::contender::MasterContender*,
         mesos::master::detector::MasterDetector*, const Option<Authorizer*>&,
         const Option<std::shared_ptr<process::RateLimiter>>&, const Flags&);
  Room room;
};
}
namespace slave {
struct CSIServer;
struct VolumeGidManager;
struct Flags : virtual logging::Flags { Flags(); Room room; };
struct Fetcher { Fetcher(const Flags&); Room room; };
struct GarbageCollector { GarbageCollector(const string& workDir); Room room; };
struct TaskStatusUpdateManager { TaskStatusUpdateManager(const Flags&); Room room; };
struct Containerizer {
  static Try<Containerizer*> create(const Flags&, bool local, Fetcher*, GarbageCollector*, SecretResolver*,
                                    VolumeGidManager*, PendingFutureTracker*, CSIServer*);
};
struct Slave : virtual process::ProcessBase {
  Slave(const string& id, const Flags&, mesos::master::detector::MasterDetector*, Containerizer*, Files*,
        GarbageCollector*, TaskStatusUpdateManager*, mesos::slave::ResourceEstimator*,
        mesos::slave::QoSController*, SecretGenerator*, VolumeGidManager*, PendingFutureTracker*,
        process::Owned<CSIServer>&&,
        const Option<process::network::internal::Socket<process::network::unix::Address>>&,
        const Option<Authorizer*>&);
  Room room;
};
struct MesosContainerizerLaunch {
  struct Flags : virtual flags::FlagsBase { Flags(); Room room; };
  int execute();
  char subcommand[224];  // The real class keeps its flags at this offset.
  Flags options;
};
}
}
}

extern void* masterInfoVtable[] asm("_ZTVN5mesos10MasterInfoE");
