// One replica's view of a shared log, driven line by line, so that tests/replicas can pause it,
// kill it or take its store away between any two calls.
//
//   pulsar_shell URL ADMIN_URL TOPIC FAILOVER_TIMEOUT TOKEN_FILE CA_FILE
//
// Opening the log, and then each command, is answered by a line: a status code, a space and a text.

#include <iostream>
#include <sstream>
#include <thread>
#include <vector>

#include "daemon/log/shared_log.h"
#include "daemon/logging/logging.h"

namespace armada {
namespace {

using namespace std::chrono_literals;

class Shell {
 public:
  explicit Shell(SharedLog& log) : log_(log), reader_(log.NewReader().value()) {}

  StatusOr<std::string> Run(const std::string& line) {
    std::istringstream words(line);
    std::string command;
    std::uint64_t first = 0;
    std::uint64_t second = 0;
    char letter = 'x';
    words >> command >> first >> second >> letter;
    if (command == "id") return log_.id();
    if (command == "look") return Look();
    if (command == "claim") return Claim();
    if (command == "append") return Text(log_.Append(Records(first, second, letter)));
    if (command == "stream") return Stream(first, second, letter);
    if (command == "read") return Read(first, second);
    if (command == "snapshot") return Text(log_.SaveSnapshot(first, Records(2, second, letter)));
    if (command == "base") return Text(WriteBase(first, std::string(second, letter)));
    if (command == "shrink") return Text(log_.Shrink({}));
    if (command == "read-base") return ReadBase();
    return InvalidArgument("no command '{}'", command);
  }

 private:
  // The runs of records with one letter and length, as "COUNT*LENGTH LETTER" without the space.
  class Summary {
   public:
    Status Add(std::string_view record) {
      if (record.empty() || record.find_first_not_of(record[0]) != std::string_view::npos) {
        return InvalidArgument("a record is garbled");
      }
      const std::string kind = fmt::format("{}{}", record.size(), record[0]);
      if (runs_.empty() || runs_.back().second != kind) runs_.emplace_back(0, kind);
      ++runs_.back().first;
      return OkStatus();
    }

    std::string Text() const {
      std::string text;
      for (const auto& [count, kind] : runs_) text += fmt::format("{}*{} ", count, kind);
      return text;
    }

   private:
    std::vector<std::pair<int, std::string>> runs_;
  };

  static std::vector<std::string> Records(std::size_t count, std::size_t bytes, char letter) {
    std::vector<std::string> records(count, std::string(bytes, letter));
    return records;
  }

  static StatusOr<std::string> Text(const Status& status) {
    RETURN_IF_ERROR(status);
    return "";
  }

  static StatusOr<std::string> Text(const StatusOr<std::uint64_t>& number) {
    RETURN_IF_ERROR(number.status());
    return std::to_string(*number);
  }

  StatusOr<std::string> Look() {
    ASSIGN_OR_RETURN(const LogStanding standing, log_.Look());
    return fmt::format(R"({{"end": {}, "base": {}, "term": {}, "led": {}}})", standing.end,
                       standing.base, standing.term, standing.led);
  }

  StatusOr<std::string> Claim() {
    ASSIGN_OR_RETURN(const Term term, log_.Claim(""));
    renewer_ = std::jthread([this](const std::stop_token& stop) {
      while (!stop.stop_requested() && !absl::IsAborted(log_.Renew(""))) {
        std::this_thread::sleep_for(200ms);
      }
    });
    return std::to_string(term);
  }

  // One append for each record.
  StatusOr<std::string> Stream(std::size_t count, std::size_t bytes, char letter) {
    StatusOr<Position> end = 0;
    while (count-- > 0 && end.ok()) end = log_.Append(Records(1, bytes, letter));
    return Text(end);
  }

  StatusOr<std::string> Read(Position after, Position through) {
    Summary summary;
    RETURN_IF_ERROR(reader_->Read(
        after, through, [&](Position, std::string_view record) { return summary.Add(record); }));
    return summary.Text();
  }

  Status WriteBase(Position position, const std::string& part) {
    ASSIGN_OR_RETURN(const auto base, log_.NewBase(0));
    RETURN_IF_ERROR(base->Add(BasePart::kState, part));
    return base->Commit(position);
  }

  StatusOr<std::string> ReadBase() {
    Summary summary;
    RETURN_IF_ERROR(reader_->ReadBase(BasePart::kState,
                                      [&](std::string_view part) { return summary.Add(part); }));
    return summary.Text();
  }

  SharedLog& log_;
  const std::unique_ptr<LogReader> reader_;
  std::jthread renewer_;
};

void Answer(const StatusOr<std::string>& result) {
  std::cout << absl::StatusCodeToString(result.status().code()) << ' '
            << (result.ok() ? *result : Message(result.status())) << '\n'
            << std::flush;
}

int Main(const std::vector<std::string>& arguments) {
  if (arguments.size() != 7) return 2;
  LogToStandardError();
  const auto log = OpenSharedLog({.store = LogSettings::Store::kPulsar,
                                  .url = arguments[1],
                                  .failover_timeout = ParseDuration(arguments[4]).value(),
                                  .topic = arguments[3],
                                  .admin_url = arguments[2],
                                  .token_file = arguments[5],
                                  .ca_file = arguments[6]});
  if (!log.ok()) {
    Answer(log.status());
    return 0;
  }
  Shell shell(**log);
  Answer("");
  for (std::string line; std::getline(std::cin, line);) Answer(shell.Run(line));
  return 0;
}

}  // namespace
}  // namespace armada

int main(int count, char** arguments) { return armada::Main({arguments, arguments + count}); }
