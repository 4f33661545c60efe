#include "runtime/agent/launch/twin.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "runtime/agent/launch/context.h"
#include "runtime/agent/launch/image.h"

namespace ptxprobe::agent {
namespace {

/// Links a relocatable cubin. It is left empty if the driver cannot do that.
void link_if_needed(const Driver& driver, std::string& cubin) {
  Elf64_Ehdr header{};
  std::memcpy(&header, cubin.data(), std::min(cubin.size(), sizeof header));
  if (header.e_type != ET_REL) return;
  std::string object = std::exchange(cubin, {});
  CUlinkState link = nullptr;
  if (!driver.begin_link.ok(0, nullptr, nullptr, &link)) return;
  const auto end = [&](CUlinkState own) { driver.end_link(own); };
  const std::unique_ptr<CUlinkState_st, decltype(end)> owner(link, end);
  void* linked = nullptr;
  size_t bytes = 0;
  if (driver.add_to_link.ok(link, CU_JIT_INPUT_CUBIN, object.data(), object.size(), "twin", 0,
                            nullptr, nullptr) &&
      driver.complete_link.ok(link, &linked, &bytes))
    cubin.assign(static_cast<const char*>(linked), bytes);
}

CUmodule load_code(LoadedTwin& twin, const abi::TwinCode& code, const Image& original) {
  std::string log = "there is no code";
  // A cubin from a ptxas that is newer than the driver may be refused where its PTX is not.
  for (const std::string* image : {&code.cubin, &code.ptx}) {
    if (image->empty()) continue;
    const bool takes_options = image == &code.ptx && code.takes_jit_options;
    const JitOptions options = takes_options ? original.jit_options : JitOptions{};
    if (CUmodule module = twin.allocations.load(image->c_str(), log, options)) return module;
  }
  throw CannotProbe(abi::Outcome::AssemblyFailed, log);
}

std::vector<CUdeviceptr> find_variables(const Driver& driver, const abi::VariableTable& table,
                                        const Image& original) {
  std::vector<CUdeviceptr> addresses;
  for (const std::string& name : table.variables) {
    if (addresses.emplace_back(original.variable(driver, name)) == 0) {
      throw CannotProbe(abi::Outcome::ModuleState,
                        "the driver gives no address for `" + name + "`");
    }
  }
  return addresses;
}

/// Searches both modules, as a twin has its own read-only literals. One in neither is never used.
void locate_variables(const Driver& driver, LoadedTwin& twin, const Image& original, CUmodule own) {
  for (const std::string& name : twin.code().needs.variables) {
    size_t bytes = 0;
    CUdeviceptr address = original.variable(driver, name, &bytes);
    if (address != 0) twin.variables.emplace_back(address, bytes);
    if (driver.module_global.ok(&address, &bytes, own, name.c_str())) {
      twin.variables.emplace_back(address, bytes);
    }
  }
}

}  // namespace

TwinContext LoadedTwin::context_for(const TwinPart& part, uint64_t launch,
                                    abi::SessionHeader& header) const {
  TwinContext context;
  context.fixed = part.launch_context;
  context.fixed.launch = launch;
  const std::vector<uint32_t>& probes = code().probes;
  context.probes = probes.size();
  for (size_t i = 0; i < probes.size(); ++i) {
    const uint32_t rate = code().is_own_twin ? 0 : shared(header.sample_rates[probes[i]]).load();
    context.thresholds[i] = abi::sample_threshold(rate != 0 ? rate : code().rates[i]);
  }
  return context;
}

std::shared_ptr<LoadedTwin> load_twin(Context& context,
                                      const std::shared_ptr<ReceivedTwin>& received,
                                      const std::string& name, const Image& original) {
  const Driver& driver = context.driver();
  abi::TwinCode& code = received->code;
  context.prepare();
  if (context.require_idle()) context.garbage()->collect(driver);
  const std::vector<CUdeviceptr> variables = find_variables(driver, code.table, original);

  auto twin = std::make_shared<LoadedTwin>(driver, context.garbage());
  twin->received = received;
  CUmodule module = nullptr;
  if (code.is_own_twin) {
    twin->function = original.function(driver, abi::own_twin_name(name));
  } else {
    link_if_needed(driver, code.cubin);
    module = load_code(*twin, code, original);
    driver.module_function.must(&twin->function, module, name.c_str());
  }
  twin->registers = attribute_of(driver, twin->function, CU_FUNC_ATTRIBUTE_NUM_REGS);
  if (code.exact_registers != 0 && twin->registers != code.exact_registers) {
    throw CannotProbe(abi::Outcome::Registers, "it uses setmaxnreg, and the driver gave it " +
                                                   std::to_string(twin->registers) +
                                                   " registers in place of " +
                                                   std::to_string(code.exact_registers));
  }
  twin->context_offset = code.context_offset;
  // Ask the driver: after a parameter aligned beyond 16 bytes, it depends on the constant bank.
  size_t offset = 0;
  size_t bytes = 0;
  if (driver.function_parameter.ok(twin->function, code.parameter_count, &offset, &bytes)) {
    twin->context_offset = offset;
  }
  locate_variables(driver, *twin, original, module);
  if (code.emits_events) twin->limits = context.limit_counters(code.spec);
  const abi::LaunchContext common{.channel = code.emits_events ? context.channel() : 0,
                                  .admitted = twin->limits ? twin->limits->address : 0,
                                  .first_emitter = code.first_emitter,
                                  .pid = context.client().pid(),
                                  .device = static_cast<uint32_t>(context.device().ordinal)};

  if (!variables.empty()) {
    CUdeviceptr table = 0;
    driver.module_global.must(&table, &bytes, module, code.table.symbol.c_str());
    driver.upload.must(table, variables.data(), variables.size() * sizeof(CUdeviceptr),
                       context.stream());
  }
  context.checks().prepare(code.needs.checks);
  twin->parts.emplace(context, code, common);
  driver.synchronize_stream.must(context.stream());
  for (std::string* image : {&code.cubin, &code.ptx}) std::string().swap(*image);
  return twin;
}

void mirror_attributes(const Driver& driver, CUfunction original, CUfunction twin) {
  for (const CUfunction_attribute attribute :
       {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
        CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT,
        CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH,
        CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE}) {
    int wanted = 0;
    int present = 0;
    // Some cannot be set even to their present value: those fixed in the code, for one.
    if (driver.function_attribute.ok(&wanted, attribute, original) &&
        driver.function_attribute.ok(&present, attribute, twin) && wanted != present) {
      driver.set_function_attribute.must(twin, attribute, wanted);
    }
  }
}

}  // namespace ptxprobe::agent
