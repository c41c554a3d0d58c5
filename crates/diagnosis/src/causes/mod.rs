//! The causes that a failure can be given. To add one, add it here, to `vocabulary.rs` and to `docs/reference/why.md`.

mod advice;
mod rules;
mod vocabulary;

use logcollection_api::FailureClass::{self as Class, *};

pub use rules::{InvalidRules, Rules};
#[cfg(test)]
pub(crate) use vocabulary::VOCABULARY;
pub(crate) use vocabulary::{is_about_command, is_about_peers, is_about_store, is_vague};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cause {
    pub name: &'static str,
    pub class: Class,
    pub description: &'static str,
    pub role: Role,
    /// Programs seldom outlive it, so any line that reports it is taken for a death.
    pub is_grave: bool,
    /// It says how a process ended, and a deeper link may say why.
    pub is_symptom: bool,
    /// Its class is only the likeliest of several.
    pub is_tentative: bool,
    /// What to try, if it differs from the rest of its class.
    advice: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// It needs no other failure to explain it.
    Root,
    /// What a rank says when another has failed.
    Victim,
    /// What a launcher or a controller does to the rest.
    Stop,
}

const fn cause(name: &'static str, class: Class, description: &'static str) -> Cause {
    let role = Role::Root;
    Cause { name, class, description, role, is_grave: false, is_symptom: false, is_tentative: false, advice: None }
}

impl Cause {
    const fn grave(self) -> Self {
        Self { is_grave: true, ..self }
    }

    const fn symptom(self) -> Self {
        Self { is_symptom: true, ..self }
    }

    pub const fn tentative(self) -> Self {
        Self { is_tentative: true, ..self }
    }

    pub const fn victim(self) -> Self {
        Self { role: Role::Victim, is_grave: true, ..self }
    }

    const fn stop(self) -> Self {
        Self { role: Role::Stop, ..self }
    }

    const fn advising(self, advice: &'static str) -> Self {
        Self { advice: Some(advice), ..self }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.name == other.name
    }

    /// It says more than that the program failed.
    pub fn is_specific(&self) -> bool {
        !self.is_symptom && !self.is(&UNKNOWN) && !BY_SHAPE.iter().any(|generic| self.is(generic))
    }

    pub fn advice(&self) -> &'static str {
        self.advice.unwrap_or(advice::for_class(self.class))
    }
}

// Named by a log's words.
pub(crate) const GPU_HARDWARE: Cause = cause("GPUHardwareFault", GPUHardware, "GPU hardware fault").grave();
pub(crate) const GPU_DRIVER: Cause = cause("GPUDriverMismatch", GPUDriver, "no usable GPU or driver");
pub(crate) const GPU_MEMORY: Cause = cause("CUDAOutOfMemory", GPUMemory, "GPU out of memory").grave();
pub(crate) const GPU_ERROR: Cause = cause("CUDAError", GPUError, "CUDA error").grave();
pub(crate) const GPU_SYMPTOM: Cause = GPU_ERROR.symptom();
pub(crate) const SHARED_MEMORY: Cause =
    cause("SharedMemoryFull", SharedMemory, "shared memory (/dev/shm) full").grave();
pub(crate) const HOST_MEMORY: Cause = cause("HostOutOfMemory", HostMemory, "host out of memory").grave();
pub(crate) const DISK_FULL: Cause = cause("DiskFull", DiskFull, "disk full").grave();
pub(crate) const NAN_LOSS: Cause = cause("NaNLoss", Numeric, "loss is NaN or infinite").grave();
pub(crate) const NOT_FINITE: Cause = cause("NotFinite", Numeric, "a value is NaN or infinite");
pub(crate) const FABRIC: Cause = cause("FabricError", NetworkFabric, "network between ranks failed").grave();
pub(crate) const MISMATCH: Cause =
    cause("CollectiveMismatch", CollectiveMismatch, "ranks called different collectives").grave();
pub(crate) const UNRESOLVED: Cause = cause("NameNotResolved", NameResolution, "host name not resolved");
pub(crate) const STORAGE: Cause = cause("StorageFailed", Storage, "store or file system failed");
pub(crate) const THROTTLED: Cause = cause("Throttled", Storage, "throttled by a server")
    .advising("Fetch once into a shared cache, or retry with a growing pause.");
pub(crate) const OBJECT_MISSING: Cause = cause("ObjectMissing", Storage, "object or bucket not found")
    .advising("Check the bucket and the key, and that the step which writes the object ran.")
    .tentative();
pub(crate) const DENIED: Cause = cause("AccessDenied", Auth, "access denied");
pub(crate) const CERTIFICATE: Cause = cause("CertificateRejected", Auth, "TLS certificate not trusted")
    .advising("Check the server's certificate, and the CA bundle in the image.")
    .tentative();
pub(crate) const DEPENDENCY: Cause = cause("MissingDependency", Dependency, "dependency missing or incompatible");
pub(crate) const INSTALL_FAILED: Cause = cause("InstallFailed", Dependency, "package could not be installed");
pub(crate) const NOT_EXECUTABLE: Cause = cause("CommandNotRun", Command, "command could not be executed");
pub(crate) const BAD_ARGUMENTS: Cause = cause("BadArguments", Command, "wrong arguments");
pub(crate) const PORT_IN_USE: Cause = cause("PortInUse", Application, "port already in use")
    .advising("Choose another port, or stop sharing the host's network.");
pub(crate) const LIMIT_REACHED: Cause = cause("LimitReached", Application, "too many open files or threads")
    .advising("Use fewer, or raise the limit on the container's files or processes.");
pub(crate) const CONNECTION_FAILED: Cause = cause("ConnectionFailed", Infrastructure, "server not reachable")
    .advising("Check that the server is up, and that no NetworkPolicy or proxy is in the way.")
    .tentative();
pub(crate) const OVER_QUOTA: Cause =
    cause("OverQuota", Infrastructure, "resource quota exceeded").advising("Ask for less, or raise the ResourceQuota.");
pub(crate) const TIMED_OUT: Cause =
    cause("TimedOut", Hang, "timed out").advising("Check what it was waiting for, or raise the limit.").tentative();
pub(crate) const TOO_FEW_GPUS: Cause = cause("TooFewGPUs", Application, "more workers than GPUs")
    .advising("Start no more workers than the pod has GPUs, and give each its own.");

// Named by a signal.
pub(crate) const SEGFAULT: Cause = cause("Segfault", NativeCrash, "segmentation fault (SIGSEGV)").grave().symptom();
pub(crate) const BUS_ERROR: Cause = cause("BusError", NativeCrash, "bus error (SIGBUS)")
    .advising("In a container this is most often a full /dev/shm: mount an emptyDir with medium Memory there.")
    .grave()
    .symptom()
    .tentative();
pub(crate) const ILLEGAL: Cause = cause("IllegalInstruction", NativeCrash, "illegal instruction (SIGILL)")
    .advising("A library was probably built for a newer CPU than this node's.")
    .grave()
    .symptom();
pub(crate) const ARITHMETIC: Cause =
    cause("ArithmeticFault", NativeCrash, "arithmetic fault (SIGFPE)").grave().symptom();
pub(crate) const ABORTED: Cause = cause("Aborted", NativeCrash, "aborted (SIGABRT)").grave().symptom();
pub(crate) const HEAP_CORRUPTED: Cause = cause("HeapCorrupted", NativeCrash, "memory corrupted").grave();
pub(crate) const KILLED: Cause = cause("Killed", Unknown, "killed (SIGKILL)").grave().symptom().tentative();
/// Kubernetes stops a whole container. It is the kernel that kills one process in it, when memory runs out.
pub(crate) const CHILD_KILLED: Cause = Cause { class: HostMemory, ..KILLED };
/// Workers talk through /dev/shm, of which a container gets little, and writing past its end raises SIGBUS.
pub(crate) const WORKER_BUS_ERROR: Cause = Cause { class: SharedMemory, ..BUS_ERROR };

// Named by an error's shape alone.
pub(crate) const CHECK_FAILED: Cause = cause("CheckFailed", NativeCrash, "a check failed in native code").tentative();
pub(crate) const PYTHON_EXCEPTION: Cause = cause("PythonException", Application, "Python exception");
pub(crate) const EXCEPTION: Cause = cause("UncaughtException", Application, "uncaught exception");
pub(crate) const PANIC: Cause = cause("Panic", Application, "panic");
pub(crate) const TEST_FAILED: Cause =
    cause("TestFailed", Application, "a test failed").advising("Run that test by itself.");
pub(crate) const SOURCE_ERROR: Cause = cause("SourceError", Application, "a compiler or linter found an error");
pub(crate) const PROGRAM_ERROR: Cause = cause("ProgramError", Application, "the program reported an error");
const BY_SHAPE: [Cause; 7] =
    [CHECK_FAILED, PYTHON_EXCEPTION, EXCEPTION, PANIC, TEST_FAILED, SOURCE_ERROR, PROGRAM_ERROR];

// Consequences.
pub(crate) const TIMEOUT: Cause = cause("CollectiveTimeout", Hang, "timed out waiting for a peer").victim().symptom();
/// It waited in vain for a connection, and not in a collective.
pub(crate) const PEER_UNREACHED: Cause = Cause { class: NetworkFabric, ..TIMEOUT };
pub(crate) const PEER_LOST: Cause =
    cause("PeerLost", NetworkFabric, "lost its connection to a peer").victim().symptom();
pub(crate) const WORKER_LOST: Cause = cause("WorkerLost", Unknown, "lost a worker").victim().symptom();
pub(crate) const TERMINATED: Cause = cause("Terminated", Infrastructure, "stopped by SIGTERM").stop().tentative();
pub(crate) const DELETED: Cause = cause("Deleted", Infrastructure, "pod deleted").stop();
pub(crate) const JOB_FAILED: Cause = cause("JobFailed", Unknown, "the step's job failed").stop();

// Named by Kubernetes.
pub(crate) const EVICTED: Cause = cause("Evicted", Infrastructure, "evicted");
pub(crate) const PREEMPTED: Cause = cause("Preempted", Infrastructure, "preempted")
    .advising("Run it again from a checkpoint, or give it a higher priority.");
pub(crate) const NODE_LOST: Cause = cause("NodeLost", Infrastructure, "node lost");
pub(crate) const REJECTED: Cause = cause("Rejected", Infrastructure, "rejected by its node");
pub(crate) const IMAGE_PULL: Cause = cause("ImagePullFailed", Infrastructure, "image could not be pulled")
    .advising("Check the image's name and tag, and the pod's imagePullSecrets.");
pub(crate) const CONFIG_MISSING: Cause = cause("ConfigMissing", Infrastructure, "a ConfigMap or Secret is missing")
    .advising("Create the ConfigMap or Secret with that key, or correct its name in the pod's spec.");
pub(crate) const START_FAILED: Cause = cause("StartFailed", Command, "container could not start");
pub(crate) const DEADLINE: Cause = cause("DeadlineExceeded", Infrastructure, "deadline exceeded")
    .advising("Raise activeDeadlineSeconds or the timeout, or find out why it was slow.");
pub(crate) const PROBE_FAILED: Cause = cause("ProbeFailed", Infrastructure, "killed after a failed probe")
    .advising("Check that the probe allows for the longest pause in the program's work.");

// Named by comparing ranks.
pub(crate) const NEVER_STARTED: Cause =
    cause("NeverStarted", Infrastructure, "never started").advising("See its Events for what it was waiting for.");
pub(crate) const SILENT: Cause = cause("Silent", Hang, "went silent");
pub(crate) const EXITED_EARLY: Cause = cause("ExitedEarly", CollectiveMismatch, "exited 0 while its peers needed it");
pub(crate) const UNKNOWN: Cause = cause("Unknown", Unknown, "no known error");

/// What Kubernetes gives as the reason of a pod, or of a container that waits or has ended.
pub(crate) fn of_reason(reason: &str) -> Option<Cause> {
    Some(match reason {
        "OOMKilled" => HOST_MEMORY,
        "Evicted" => EVICTED,
        "Preempting" | "Preempted" => PREEMPTED,
        "NodeLost" | "NodeShutdown" | "Shutdown" | "Terminated" => NODE_LOST,
        "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" | "RegistryUnavailable" => {
            IMAGE_PULL
        }
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" | "StartError" => START_FAILED,
        "ContainerCannotRun" => START_FAILED,
        "DeadlineExceeded" => DEADLINE,
        "UnexpectedAdmissionError" | "NodeAffinity" => REJECTED,
        // The kubelet appends the resource, as in `OutOfnvidia.com/gpu`.
        _ if reason.starts_with("OutOf") => REJECTED,
        _ => return None,
    })
}

fn of_signal(signal: i32) -> Cause {
    match signal {
        4 => ILLEGAL,
        5 => Cause { description: "trapped (SIGTRAP)", ..ABORTED },
        6 => ABORTED,
        7 => BUS_ERROR,
        8 => ARITHMETIC,
        9 => KILLED,
        11 => SEGFAULT,
        15 => TERMINATED,
        _ => UNKNOWN,
    }
}

/// What a container's exit code says, by the shell's conventions.
pub(crate) fn of_exit_code(code: i32) -> Cause {
    match code {
        126 | 127 => NOT_EXECUTABLE.symptom(),
        _ => of_signal(code.saturating_sub(128)),
    }
}

/// What a launcher's word for a worker's end says. It is negative for a signal.
pub(crate) fn of_worker_code(code: i32) -> Cause {
    let cause = if code < 0 { of_signal(code.saturating_neg()) } else { of_exit_code(code) };
    [CHILD_KILLED, WORKER_BUS_ERROR].into_iter().find(|of_worker| of_worker.is(&cause)).unwrap_or(cause)
}
